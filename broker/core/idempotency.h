/* An entry's id, settled before the entry is made, so that a caller can be told it early and can
 * repeat a request safely.
 *
 * With an idempotency key, the id is a hash of that key and of who gave it, and the receipt signs a
 * fingerprint of the request. The log itself thus says whether the request was carried out, and no
 * crash can come between the two. */
#pragma once

#include "broker/core/caller.h"

#define IDEMPOTENCY_FIELD "idempotency"

struct reserved_id {
    struct entry_link self; /* only the id */
    bool keyed;
    struct digest fingerprint;
    int lock;                /* the run's, or -1 */
    bool announced;          /* it has an intent, and so must get an entry whatever happens */
    const int *channel_lock; /* optional: the lock of its channel, if that is held already */
};

#define OWNED_RESERVED_ID OWNED(reserved_id_release) struct reserved_id

struct digest idempotency_fingerprint(const char *key, const char *method, const char *target,
                                      const struct digest *body);
/* `key` may be NULL, and `fingerprint` is then not read. */
struct reserved_id reserved_id_make(const struct broker *broker, const char *key,
                                    const struct digest *fingerprint);
/* Returns 0 with the reserved id held, or 1 with the entry that it has already, in a zeroed one. A
 * key that was used for another request is a conflict. So is one that is in use, with the code
 * EBUSY.
 */
int reserved_id_claim(const struct broker *broker, struct reserved_id *reserved_id,
                      struct entry *entry, struct error *err);
int reserved_id_check_same(const struct reserved_id *reserved_id, const struct digest *fingerprint,
                           struct error *err);
void reserved_id_release(struct reserved_id *reserved_id);
