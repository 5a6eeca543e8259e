/* Chooses the id of an entry, the signed record of one operation, before the entry is made. A
 * caller can then learn the id early, and can repeat a request safely.
 *
 * If the request has an idempotency key, the id is a hash of that key and of the caller, and the
 * entry signs a fingerprint of the request. The log itself then shows whether the request was
 * carried out, so there is no second record that a crash could leave out of step. */
#pragma once

#include "broker/core/caller_scope.h"

#define IDEMPOTENCY_FIELD "idempotency"

struct reserved_id {
    struct entry_link self; /* Only the id is set. */
    bool keyed;             /* The request has an idempotency key. */
    struct digest fingerprint;
    int lock;       /* This is the descriptor from lock_run, or -1. */
    bool announced; /* The id has an intent, so it must get an entry whatever happens. */
    /* If the channel's lock is held already, this points to its descriptor. */
    const int *channel_lock;
};

#define OWNED_RESERVED_ID OWNED(reserved_id_release) struct reserved_id

struct digest idempotency_fingerprint(const char *key, const char *method, const char *target,
                                      const struct digest *body);
/* Reserves the id for an idempotency key. If `key` is NULL the id is random, and `fingerprint` is
 * not read. */
struct reserved_id reserved_id_make(const struct broker *broker, const char *key,
                                    const struct digest *fingerprint);
/* Fails with ERROR_CONFLICT unless the id was reserved for the request with this fingerprint. */
int reserved_id_check_same(const struct reserved_id *reserved_id, const struct digest *fingerprint,
                           struct error *err);
void reserved_id_release(struct reserved_id *reserved_id);
