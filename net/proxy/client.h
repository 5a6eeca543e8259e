/* Reads HTTP requests from one connection that the code in the container has made to the proxy, and
 * sends replies on that connection. */
#pragma once

#include "base/io.h"
#include "net/egress/http_request.h"

/* Set `fd`, and zero the other fields. */
struct client {
    int fd;
    char input[REQUEST_HEAD_BYTES]; /* The unread bytes run from `start` to `end`. */
    size_t start;
    size_t end;

    char head[REQUEST_HEAD_BYTES];
    struct http_request request;
    uint64_t body_left; /* This counts down the body, or its current chunk. */
    bool body_begun;
    bool body_done;
    bool replied; /* A response has begun, so a failure can only close the connection. */
};

/* Reads the next request's head. Returns 1, or 0 if no request comes, or -1. */
int client_next_request(struct client *client, struct error *err);
/* Reads part of the body. Returns the size read, 0 at the end, or -1. */
ssize_t client_read_body(struct client *client, char *to, size_t room);
/* Receives bytes into `input`, which must not be full. Returns what recv returns. */
ssize_t client_receive(struct client *client, int flags);
bool client_has_hung_up(const struct client *client);

int client_send(struct client *client, const void *data, size_t size, struct error *err);
/* Answers with an error. The message is also put in the status line, because many programs show
 * only that line of a proxy's answer. */
void client_refuse(struct client *client, const struct error *why);
/* Discards input for a while, because closing with unread input would reset the connection before
 * the last reply has been read. */
void client_linger(struct client *client);
