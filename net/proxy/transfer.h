/* One HTTP request through libcurl, with its bytes counted and its response's body hashed. */
#pragma once

#include "net/proxy/connector.h"

/* A header, so that the digest in the log is that of the file itself. */
#define TRANSFER_UNCOMPRESSED "Accept-Encoding: identity"

enum {
    TRANSFER_MAX_REDIRECTS = 10,
};

/* Set the first group, and zero the rest. A body, if any, is that of the dial's client. */
struct transfer {
    const struct url *url;
    const char *method;
    const struct buffer *headers; /* a list of whole lines */
    bool spelled_out;
    bool holds_redirects; /* one is then not passed on, and sets `redirected` */
    uint64_t timeout_ms;  /* or 0 */
    int (*on_head)(void *context, const struct transfer *transfer, struct error *err);
    void *context;
    struct sink body;

    long status;
    struct buffer head; /* the status line and then each header, as a list of strings */
    bool redirected;
    struct url next;
};

#define OWNED_TRANSFER OWNED(transfer_free) struct transfer

void transfer_free(struct transfer *transfer);
/* `record` has been begun. */
int transfer_perform(struct transfer *transfer, struct dial *dial, struct record *record,
                     struct error *err);
/* The value of a header of the response, or NULL. */
const char *transfer_header(const struct transfer *transfer, const char *name);
