/* The last step of every entry: from its state to its artifact, its subjects and its lists. */
#pragma once

#include "artifacts/tar/speculative_tar.h"
#include "artifacts/tree/skipped.h"
#include "broker/cache/stage.h"

/* Sets the state, and derives the rest from its difference to the parent's. `skipped`
 * may be NULL. */
int seal_state(const struct broker *broker, struct entry *entry, const struct digest *state,
               const struct skipped *skipped, struct error *err);
/* The same, after a scan. `speculative tar` may be NULL too. */
int seal_scanned(const struct broker *broker, struct entry *entry, const struct digest *state,
                 const struct skipped *skipped, struct speculative_tar *speculative_tar,
                 struct error *err);

/* One of the limits that a run's request signs. */
uint64_t seal_limit(const struct entry *run, enum limit limit);
/* What bounds the sealing of a run's outbox. `cancel_fd` may be -1. */
struct stage_limits seal_stage_limits(const struct broker *broker, const struct entry *run,
                                      int cancel_fd);

/* The start of what an entry was asked to do: its channel, its grants, and by whom. */
json_t *seal_request(const struct broker *broker, const struct entry *entry);
/* Adds a list to the request, as a stored object if it is long. Takes `list`. */
int seal_add_list(const struct broker *broker, struct entry *entry, const char *key, json_t *list,
                  struct error *err);
