/* Makes sure that a request which is repeated with the same idempotency key is carried out only
 * once. The id of the request's entry, its signed record in the log, is chosen in advance, and is
 * the same for each repeat (see broker/core/idempotency.h). Before a server carries out a request,
 * it "claims" that id: it takes a lock on the id, and checks that no entry has the id yet. */
#pragma once

#include "broker/core/idempotency.h"

/* Returns 0 with the id locked, if the request still has to be carried out. Returns 1 if an entry
 * has the id already, and fills the zeroed `entry` with that entry.
 *
 * Fails with ERROR_CONFLICT if the idempotency key was used for a different request, or if the same
 * request is under way. In the second case the error's code is EBUSY. */
int reserved_id_claim(const struct broker *broker, struct reserved_id *reserved_id,
                      struct entry *entry, struct error *err);
