/* Passes a server's HTTP response from the network proxy on to the code in the container. The body
 * is framed anew, so that the code can tell when it was cut short. */
#pragma once

#include "net/proxy/transfer.h"

/* Set the first two fields, and zero the rest. */
struct response {
    struct client *client;
    bool drops_cookies;

    bool chunked;
    bool has_length;
    uint64_t left;       /* This counts down the body if `has_length` is set. */
    struct buffer end;   /* These bytes complete the response, and have not been sent. */
    struct buffer chunk; /* Each chunk reuses this memory, which saves page faults. */
};

#define OWNED_RESPONSE OWNED(response_free) struct response

void response_free(struct response *response);
/* Makes the transfer pass its response on. */
void response_attach(struct response *response, struct transfer *transfer);
/* Closes the log, and only then completes the response, because the code may end its run as soon as
 * it has the last byte. Returns 1 if the connection can take another request, 0 if not, or -1. */
int response_finish(struct response *response, struct connection_log *log, struct error *err);
/* Answers a transfer that was redirected with a redirect to `to`, and finishes as above. */
int response_redirect(struct response *response, const struct transfer *transfer,
                      const struct url *to, struct connection_log *log, struct error *err);
