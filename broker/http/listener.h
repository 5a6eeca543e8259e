/* The socket that a server listens on. */
#pragma once

#include "broker/http/server.h"

/* Set `socket` to -1, and zero the rest. */
struct listener {
    int socket;
    struct buffer address; /* as a client would give it */
    const char *path;      /* of a unix socket, once it is ours to remove */
    uint16_t port;         /* or 0 */
    bool exposed;          /* beyond the loopback, and without TLS */
};

int listener_open(struct listener *listener, const struct server_settings *settings,
                  struct error *err);
void listener_close(struct listener *listener);
