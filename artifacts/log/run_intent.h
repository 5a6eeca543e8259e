/* Records the runs that are under way, so that a crash cannot hide one. Such a record is called an
 * intent, and is written before the run begins. It holds the entry to add to the store's log if the
 * process in charge of the run dies, and a list of what would then have to be cleaned up on the
 * host. log_append deletes the intent when it logs the run.
 *
 * An intent is synced to disk only if the run is granted access to something outside its container,
 * or if the caller is told the run's id in advance (the `promised` argument). A power cut may erase
 * any other run before its result is reported, but such a run has had no effect anywhere. */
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
