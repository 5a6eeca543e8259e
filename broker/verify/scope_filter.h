/* A lineage is checked whole, whoever asks. Afterwards, all that the result says of ancestors that
 * the caller may not see is cut down to their digests. */
#pragma once

#include "broker/verify/verify.h"

/* `failure` is the audit's, or NULL if it passed. */
int scope_filter_ancestors(const struct broker *broker, struct verification *result,
                           struct error *failure, struct error *err);
