/* Makes sure that a repeated request is carried out only once. Before a server carries out a
 * request, it claims the id that was reserved for the request's entry. */
#pragma once

#include "broker/core/idempotency.h"

/* Returns 0 with the id locked, if the request still has to be carried out. Returns 1 if an entry
 * has the id already, and fills the zeroed `entry` with that entry.
 *
 * Fails with ERROR_CONFLICT if the idempotency key was used for a different request, or if the same
 * request is under way. In the second case the error's code is EBUSY. */
int reserved_id_claim(const struct broker *broker, struct reserved_id *reserved_id,
                      struct entry *entry, struct error *err);
