/* A server's response on its way to the code, framed anew, so that one that breaks off is seen
 * to, and with any credential that the server repeats masked. */
#pragma once

#include "base/mask.h"
#include "net/proxy/transfer.h"

/* Set `client` and the masker's values, and zero the rest. */
struct reply {
    struct client *client;
    struct masker masker;
    bool drops_cookies;

    bool chunked;
    bool counted;
    uint64_t left; /* if it is counted */
};

#define OWNED_REPLY OWNED(reply_free) struct reply

void reply_free(struct reply *reply);
/* Makes the transfer pass its response on. */
void reply_attach(struct reply *reply, struct transfer *transfer);
/* These two return 1 if the connection can take another request, and 0 if it cannot. */
int reply_finish(struct reply *reply, struct error *err);
int reply_redirect(struct reply *reply, long status, const struct url *to, struct error *err);
