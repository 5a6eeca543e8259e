/* Describes the result of a verification as the JSON that the command line, HTTP and MCP all give.
 * For the two servers, it also carries out the verification. */
#pragma once

#include "broker/verify/verify.h"

struct findings {
    struct verify_request request;
    struct verification result;
    /* If no key was given, this holds a `struct known_key` for each key that the store knows. */
    struct buffer known;
    json_t *subjects; /* set only when a receipt was verified alone */
};

#define OWNED_FINDINGS OWNED(findings_free) struct findings

void findings_free(struct findings *findings);
json_t *findings_describe(const struct broker *broker, const struct findings *findings);
json_t *findings_describe_failure(const struct error *failure);
/* Verifies REF against the store's own keys, and describes either the findings or the failure in
 * `verdict`. `required` has the form that requirements_parse takes. */
int findings_check(const struct broker *broker, const char *ref, const struct buffer *required,
                   bool with_history, json_t **verdict, struct error *err);
