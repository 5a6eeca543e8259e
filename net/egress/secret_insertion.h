/* Puts secrets in the place of their placeholders (placeholder.h) in the headers and the query of
 * one request, and lists the forms in which the server's response might repeat those secrets. Only
 * the secrets that were granted for the request's host and port are used. */
#pragma once

#include "net/egress/rules.h"

/* Set the first two fields, and zero the rest. */
struct secret_insertion {
    const struct egress_rules *egress_rules;
    const struct host *host;
    bool inserted;        /* At least one placeholder has been replaced. */
    struct buffer masked; /* This lists what to mask in the response. See base/secret_mask.h. */
};

#define OWNED_SECRET_INSERTION OWNED(secret_insertion_free) struct secret_insertion

void secret_insertion_free(struct secret_insertion *insertion);
/* Adds the host's secrets to `masked`, as they are, percent-encoded, escaped for JSON, within
 * base64 and without their first bytes. A server can repeat a secret from an earlier request, so
 * every response needs these. */
void secret_insertion_list_forms(struct secret_insertion *insertion);
/* Appends a header's value. A placeholder is also found within Basic authentication. */
void secret_insertion_append_header(struct secret_insertion *insertion, const char *value,
                                    struct buffer *to);
/* Changes the URL's query, and leaves its path alone. Fails if the URL would be too long. */
int secret_insertion_change_query(struct secret_insertion *insertion, struct url *url,
                                  struct error *err);
