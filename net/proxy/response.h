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
    uint64_t left; /* This counts down the body if `has_length` is set. */
};

/* Makes the transfer pass its response on. */
void response_attach(struct response *response, struct transfer *transfer);
/* Both functions return 1 if the connection can take another request, 0 if it cannot, or -1. */
int response_finish(struct response *response, struct error *err);
/* Answers a transfer that was redirected with a redirect to `to`. */
int response_redirect(struct response *response, const struct transfer *transfer,
                      const struct url *to, struct error *err);
