/* Performs one of the proxy's HTTP requests with libcurl. It counts the bytes in each direction,
 * masks secrets in the response, and hashes the masked body for the log. A digest of the original
 * would let anyone test guesses of a secret that the server repeats. */
#pragma once

#include "net/proxy/connector.h"

/* This header makes the digest in the log that of the file itself. */
#define TRANSFER_UNCOMPRESSED "Accept-Encoding: identity"
/* With these headers, the code could fetch an echoed secret in parts too short to be masked. */
#define RANGE_HEADERS " If-Range Range Request-Range X-Ms-Range "

enum {
    TRANSFER_MAX_REDIRECTS = 10,
};

/* Set the first group of fields, and zero the rest. */
struct transfer {
    const struct url *url;
    const char *method;
    const struct buffer *headers; /* This is a list of header lines. */
    /* If this is NULL, any body is read from the connector's client. */
    const struct buffer *upload;
    /* This lists the values to mask in the response, or is NULL. If it has any, no compression is
     * asked for, and any that the server still uses is undone. */
    const struct buffer *masked;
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
/* Appends a request's header to a list of header lines. */
void transfer_add_header(struct buffer *lines, const char *name, const char *value);
bool transfer_masks(const struct transfer *transfer);
/* Appends a part of the response's head, with its secrets masked. */
void transfer_append_masked(const struct transfer *transfer, struct buffer *to, const char *text);
/* Returns the value of one of the response's headers, or NULL. */
const char *transfer_header(const struct transfer *transfer, const char *name);
