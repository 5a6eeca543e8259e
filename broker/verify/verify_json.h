/* What a check was asked and what it found, as every front tells it. */
#pragma once

#include "broker/verify/verify.h"

struct findings {
    struct verify_request request;
    struct verification result;
    struct buffer known; /* if no key was given, a `struct known_key` for each of the store's */
    json_t *subjects;    /* for a receipt only */
};

#define OWNED_FINDINGS OWNED(findings_free) struct findings

void findings_free(struct findings *findings);
json_t *findings_describe(const struct broker *broker, const struct findings *findings);
json_t *findings_describe_failure(const struct error *failure);
/* Checks REF against the store's own keys, and gives one of those two. `required` is as
 * requirements_parse takes it. */
int findings_check(const struct broker *broker, const char *ref, const struct buffer *required,
                   json_t **verdict, struct error *err);
