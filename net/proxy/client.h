/* One connection from the code: its requests in, and our own replies out. */
#pragma once

#include "base/io.h"
#include "net/egress/http_request.h"

/* Set `fd`, and zero the rest. */
struct client {
    int fd;
    char input[REQUEST_HEAD_BYTES]; /* what has come and is not yet used runs from start to end */
    size_t start;
    size_t end;

    char head[REQUEST_HEAD_BYTES];
    struct request request;
    uint64_t body_left; /* of the body, or of its present chunk */
    bool body_begun;
    bool body_done;
    bool replied; /* a head has gone out, so a failure can only hang up */
};

/* Returns 1, or 0 if none comes. */
int client_next_request(struct client *client, struct error *err);
/* Returns how much it read of the body, which is 0 at its end, or -1. */
ssize_t client_read_body(struct client *client, char *to, size_t room);
/* Adds to `input`, as `recv` does. There must be room. */
ssize_t client_receive(struct client *client, int flags);
bool client_has_hung_up(const struct client *client);

int client_send(struct client *client, const void *data, size_t size, struct error *err);
/* Answers with the error. Many programs show only a proxy's status line, so it is there too. */
void client_refuse(struct client *client, const struct error *why);
/* Lets the last reply be read: closing with input unread would reset the connection. */
void client_linger(struct client *client);
