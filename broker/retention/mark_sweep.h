/* Marks the content that a store must keep, and deletes the rest. Both prune, which gives up the
 * content of old entries (the signed records of steps), and gc use this module. What is kept is
 * worked out from signed data alone, so a wrong index in the database cannot make content look
 * unused. The rules are:
 *
 *  - Every entry keeps its network log, the folder listings of its trees, and any list that was too
 *    long for its receipt, such as a list of arguments.
 *  - An entry that is not pruned also keeps its files, artifact, inputs, stdout, stderr, variables
 *    and image. An import keeps the content of the imported entries by the same rules.
 *  - A run that is under way (see artifacts/log/run_intent.h) keeps the same content as an entry
 *    that is not pruned.
 *  - An image in the store's list of images keeps its files.
 *  - A process that is writing to the store keeps the content that it has marked as in use (see
 *    content_holds.h).
 *
 * If the store is damaged, it is impossible to know what is in use, so marking fails and nothing is
 * deleted. */
#pragma once

#include "artifacts/gc/sweep.h"
#include "broker/retention/content_holds.h"

/* Is called for each entry of the log, newest first. Returns 1 to release the entry, or 0 to leave
 * it as it is. */
typedef int mark_sweep_selector(void *context, const struct entry *entry, bool pruned,
                                struct error *err);

struct mark_sweep {
    const struct broker *broker;
    /* If this is set, only newer content is deleted, so older entries need not be read. */
    struct sweep_watermark since;
    struct reachable reach;
    struct hold_reader holds; /* Its `lock` is the upkeep lock, which the marker owns. */
    struct digest_set pruned;
    /* Index 0 holds the entries that kept imports brought, and index 1 those that pruned imports
     * brought. */
    struct digest_set brought[2];
};

#define OWNED_MARK_SWEEP OWNED(mark_sweep_free) struct mark_sweep

void mark_sweep_free(struct mark_sweep *marker);

/* Waits until no other mark and sweep is running on the store. `marker` must be zeroed, and must
 * not be moved afterwards. */
int mark_sweep_begin(const struct broker *broker, struct mark_sweep *marker, struct error *err);
/* Begins for a caller that already has the upkeep lock. `marker` takes ownership of that
 * descriptor. */
int mark_sweep_begin_locked(const struct broker *broker, int lock, struct mark_sweep *marker,
                            struct error *err);
/* Marks everything that must be kept. `select` may be NULL. */
int mark_sweep_mark(struct mark_sweep *marker, mark_sweep_selector *select, void *context,
                    struct error *err);
/* Deletes the unmarked content while writers go on, and adds its size to `bytes`. A dry run only
 * counts. */
int mark_sweep_sweep(struct mark_sweep *marker, bool dry_run, uint64_t *bytes, struct error *err);
