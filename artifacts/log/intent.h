/* An intent is the entry that a run gets if its broker dies, written down before the run begins,
 * with a list of what it would leave on the host. log_append ends it.
 *
 * It is synced only if the entry has grants, or its id is `promised` to someone. Otherwise a run
 * that a power cut wipes out before its result was reported has had no effect anywhere. */
#pragma once

#include "artifacts/receipt/entry.h"
#include "artifacts/store/store.h"

/* Replaces any that the run has. */
int intent_record(struct store *store, const struct entry *entry, const struct buffer *residue,
                  bool promised, struct error *err);
int intent_list(struct store *store, struct buffer *ids, struct error *err);
/* Returns 1, or 0 if it has ended. One that the store's key did not sign is damage. */
int intent_read(struct store *store, const char *id, struct entry *entry, struct buffer *residue,
                struct error *err);
/* Fails if one is damaged, since its run will then never be recorded. A store without its secret
 * records none anyway, and passes. */
int intent_check_all(struct store *store, struct error *err);
int intent_drop(struct store *store, const char *id, struct error *err);

int intent_hand_over(struct store *store, const struct signing_key *from,
                     const struct signing_key *to, struct error *err);
