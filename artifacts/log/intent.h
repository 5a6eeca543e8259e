/* Records the runs that are under way, so that a crash cannot hide one. A run's intent is written
 * before the run begins. It holds the entry that the run gets if its broker dies, and a list of
 * what would then have to be cleaned up on the host. log_append deletes the intent.
 *
 * An intent is synced to disk only if the entry has grants, or if its id has been `promised` to a
 * caller. Any other run that a power cut erases before its result is reported has had no effect
 * anywhere. */
#pragma once

#include "artifacts/receipt/entry.h"
#include "artifacts/store/store.h"

/* Replaces any intent that the run already has. `cleanup` is a list of strings. */
int intent_record(struct store *store, const struct entry *entry, const struct buffer *cleanup,
                  bool promised, struct error *err);
int intent_list(struct store *store, struct buffer *ids, struct error *err);
/* Returns 1, or 0 if the run has ended. An intent that the store's key did not sign is reported as
 * damage. */
int intent_read(struct store *store, const char *id, struct entry *entry, struct buffer *cleanup,
                struct error *err);
/* Fails if any intent is damaged, since its run will then never be recorded. A store without its
 * secret key cannot record runs anyway, and passes. */
int intent_check_all(struct store *store, struct error *err);
int intent_drop(struct store *store, const char *id, struct error *err);

/* A key rotation signs these rows again. */
extern const struct signed_row_kind intent_rows;
