/* What a store keeps, worked out from signed bytes alone: no index can make content look unused.
 *
 *   an entry         its lists, its network log and the nodes of its trees
 *   unless pruned    also its state, artifact, inputs, logs, variables and image, and for an import
 *                    all of those for each entry that it brought
 *   an intent        the same
 *   an image         its tree
 *   a live writer    what it has pinned
 *
 * Amid damage there is no telling what is used, so a survey then fails and nothing is deleted. */
#pragma once

#include "artifacts/gc/sweep.h"
#include "broker/core/holds.h"

/* Hears of each entry of the log, newest first. Returns 1 to release it, or 0. */
typedef int mark_sweep_judge(void *context, const struct entry *entry, bool pruned,
                             struct error *err);

struct mark_sweep {
    const struct broker *broker;
    int lock;
    struct sweep_mark
        since; /* optional: only newer content is deleted, so older entries are not read */
    struct reachable reach;
    struct hold_reader holds;
    struct digest_set pruned;
    struct digest_set brought[2]; /* by imports that are kept, and by the others */
};

#define OWNED_MARK_SWEEP OWNED(mark_sweep_free) struct mark_sweep

void mark_sweep_free(struct mark_sweep *keep);

/* Takes a zeroed keep, which must not move, and waits until it is the store's only one. */
int mark_sweep_begin(const struct broker *broker, struct mark_sweep *keep, struct error *err);
/* The same, for a caller that has the lock of upkeep. The keep takes over that descriptor. */
int mark_sweep_begin_locked(const struct broker *broker, int lock, struct mark_sweep *keep,
                            struct error *err);
/* `judge` may be NULL. */
int mark_sweep_mark(struct mark_sweep *keep, mark_sweep_judge *judge, void *context,
                    struct error *err);
/* Deletes all else, beside live writers, or for a `rehearsal` only counts its bytes. */
int mark_sweep_sweep(struct mark_sweep *keep, bool rehearsal, uint64_t *bytes, struct error *err);
