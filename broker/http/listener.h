/* Opens the TCP or Unix socket that a server listens on. */
#pragma once

#include "broker/http/server.h"

/* Set `socket` to -1, and zero the rest. */
struct listener {
    int socket;
    struct buffer address; /* This is the address in the form that a client uses. */
    const char *path;      /* This is the path of a Unix socket that must be removed at the end. */
    uint16_t port;         /* This is 0 for a Unix socket. */
    bool exposed;          /* The socket is reachable beyond the loopback, and has no TLS. */
};

int listener_open(struct listener *listener, const struct server_settings *settings,
                  struct error *err);
void listener_close(struct listener *listener);
