/* Fills in the results of an entry, the record of one step, before it is signed. This is called
 * sealing. Sealing sets the entry's state, which is the stored tree of files that the step left in
 * its working folder. It compares that state with the parent entry's state, to list the files that
 * were added or changed and to make the artifact, which is a tar of those files. It also records
 * the paths that were skipped when the files were stored, and the fields that every request has. */
#pragma once

#include "artifacts/tar/speculative_tar.h"
#include "artifacts/tree/skipped.h"
#include "broker/cache/stage_limits.h"

/* Sets the entry's state, and derives the rest from the difference to the parent's state. `skipped`
 * may be NULL. `speculative_tar` is the tar that was hashed during the scan, or NULL. */
int seal_state(const struct broker *broker, struct entry *entry, const struct digest *state,
               const struct skipped *skipped, struct speculative_tar *speculative_tar,
               struct error *err);

/* Returns one of the limits that a run's request signs. */
uint64_t seal_limit(const struct entry *run, enum limit limit);
/* Returns the limits on sealing a run's outbox. `cancel_fd` may be -1. */
struct stage_limits seal_stage_limits(const struct broker *broker, const struct entry *run,
                                      int cancel_fd);

/* Returns the fields that every entry's request has, which are its channel, its grants and its
 * caller. */
json_t *seal_request(const struct broker *broker, const struct entry *entry);
/* Adds a list to the request, as a stored object if the list is long. Takes ownership of `list`. */
int seal_add_list(const struct broker *broker, struct entry *entry, const char *key, json_t *list,
                  struct error *err);
