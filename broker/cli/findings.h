/* What `verify` prints. Nothing is printed until all has passed, so that no line of a failed check
 * reads as a pass. */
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
void findings_print(const struct findings *findings);
json_t *findings_describe(const struct findings *findings);
