/* Performs one of the proxy's HTTP requests with libcurl. It counts the bytes in each direction,
 * and hashes the response's body for the log. */
#pragma once

#include "net/proxy/connector.h"

/* This header makes the digest in the log that of the file itself. */
#define TRANSFER_UNCOMPRESSED "Accept-Encoding: identity"

enum {
    TRANSFER_MAX_REDIRECTS = 10,
};

/* Set the first group of fields, and zero the rest. Any body is read from the connector's
 * client. */
struct transfer {
    const struct url *url;
    const char *method;
    const struct buffer *headers; /* This is a list of header lines. */
    bool explicit_grant;
    bool intercepts_redirects; /* A redirect is not passed on, and sets `redirected` and `next`. */
    uint64_t timeout_ms;       /* Zero means no limit. */
    int (*on_head)(void *context, const struct transfer *transfer, struct error *err);
    void *context;
    struct sink body;

    long status;
    struct buffer head; /* This lists the status line and then each header. */
    bool redirected;
    struct url next;
};

#define OWNED_TRANSFER OWNED(transfer_free) struct transfer

void transfer_free(struct transfer *transfer);
/* The caller must have called connection_log_begin on `log`. */
int transfer_perform(struct transfer *transfer, struct connector *connector,
                     struct connection_log *log, struct error *err);
/* Returns the value of one of the response's headers, or NULL. */
const char *transfer_header(const struct transfer *transfer, const char *name);
