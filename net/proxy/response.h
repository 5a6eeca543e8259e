/* Passes a server's HTTP response from the network proxy on to the code in the container. The body
 * is framed anew, so that the code can tell when it was cut short, and any credential that the
 * server echoes is masked. */
#pragma once

#include "base/secret_mask.h"
#include "net/proxy/transfer.h"

/* Set `client` and the masker's values, and zero the rest. */
struct response {
    struct client *client;
    struct masker masker;
    bool drops_cookies;

    bool chunked;
    bool has_length;
    uint64_t left; /* This counts down the body if `has_length` is set. */
};

#define OWNED_RESPONSE OWNED(response_free) struct response

void response_free(struct response *response);
/* Makes the transfer pass its response on. */
void response_attach(struct response *response, struct transfer *transfer);
/* Both functions return 1 if the connection can take another request, 0 if it cannot, or -1. */
int response_finish(struct response *response, struct error *err);
int response_redirect(struct response *response, long status, const struct url *to,
                      struct error *err);
