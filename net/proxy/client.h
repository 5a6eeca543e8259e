/* Reads HTTP requests from one connection that the code in the container has made to the proxy, and
 * sends replies on that connection. */
#pragma once

#include <openssl/ssl.h>

#include "base/io.h"
#include "net/egress/host_match.h"
#include "net/egress/http_request.h"

/* Set `fd`, and zero the other fields. */
struct client {
    int fd;
    char input[REQUEST_HEAD_BYTES]; /* The unread bytes run from `start` to `end`. */
    size_t start;
    size_t end;
    /* If this has a port, the connection is a tunnel whose requests the proxy reads. */
    struct host tunnel_host;
    SSL *tls; /* This is set once the proxy has answered TLS within such a tunnel. */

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
/* Receives bytes into `input`, which must not be full. Returns their number, 0 at the end, or -1
 * with errno set. The errno is EAGAIN after `timeout_ms`, which is -1 for no limit. */
ssize_t client_receive(struct client *client, int timeout_ms);
/* Waits for as long as a request may take to begin, and returns whether `input` has any bytes. */
bool client_await_input(struct client *client);
/* Takes ownership of `tls`, which may be NULL, and answers the TLS hello that `input` begins with.
 * Returns whether the handshake succeeded. */
bool client_start_tls(struct client *client, SSL *tls);
bool client_has_hung_up(const struct client *client);

int client_send(struct client *client, const void *data, size_t size, struct error *err);
/* Answers a CONNECT with success. */
int client_confirm_tunnel(struct client *client, struct error *err);
/* Answers with an error. The message is also put in the status line, because many programs show
 * only that line of a proxy's answer. */
void client_refuse(struct client *client, const struct error *why);
/* Closes the connection. Input is first discarded for a while, because closing with unread input
 * would reset the connection before the last reply has been read. Unless the replies are `whole`,
 * TLS is not ended in order, so that the code can tell. */
void client_close(struct client *client, bool whole);
