/* Keeps a run's outbox, the folder of files that the code wrote, on disk when it could not be
 * sealed, which means stored and signed. `outseal seal` can then finish the job later.
 *
 * A kept outbox is the folder kept/ID of the store, which holds:
 *
 *   record           how the code ended, as JSON
 *   stdout, stderr   the output that was captured
 *   outbox/          the outbox, for a run on this machine
 *   home/, root/     the other trees that such a run would have sealed
 *   result           the pack that the worker sent, for a run in a cluster
 *
 * Invariants:
 *  - Keeping an outbox needs no free space and no lock on the database, since most seals fail for
 *    lack of space or of that lock.
 *  - A folder appears in kept/ only once all of its content is on the disk.
 *  - The folder is removed only after it was sealed, or after its run's entry was pruned. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "broker/cache/workspace.h"
#include "broker/core/caller_scope.h"

#define KEPT_RESULT "result"

enum {
    KEPT_MAX_PER_CALLER = 8,
};

struct kept_record {
    struct caller_label caller;
    char channel[CHANNEL_MAX + 1];
    char reason[512]; /* why the seal did not finish */
    struct entry_outcome outcome;
    struct {
        uint64_t produced;
        struct digest whole;
    } streams[2];
    uint64_t cell_bytes;    /* how much a cell wrote as its result */
    struct skipped skipped; /* the files that were left out of the inputs */
    struct digest secrets;  /* as kept_digest_secrets gives it */
    bool from_worker;
    struct digest worker_report; /* the digest of the report in the worker's result */
};

#define OWNED_KEPT_RECORD OWNED(kept_record_free) struct kept_record

void kept_record_free(struct kept_record *record);
/* Returns a salted digest of the run's secrets, which later shows whether the same values were
 * given again. `secrets` is a list as in secret_mask.h. */
struct digest kept_digest_secrets(const char *id, const struct buffer *secrets);

/* Allocates the disk space that kept_save will need. Call this before the code starts. */
int kept_reserve(const struct workspace *workspace, struct error *err);
/* Moves the workspace to kept/, without its inbox and scratch. */
int kept_save(const struct workspace *workspace, const struct kept_record *record,
              struct error *err);

/* Returns the open folder and fills a zeroed record. Fails with ERROR_CONFLICT if the run has no
 * kept outbox. */
int kept_open(const struct broker *broker, const char *id, struct kept_record *record,
              struct error *err);
/* Stores the trees that are in the open folder `dir`, as the state of `entry`. */
int kept_store_state(const struct broker *broker, int dir, struct kept_record *record,
                     struct entry *entry, struct error *err);
/* Appends the id of each run that has a kept outbox to a list of strings. */
int kept_list(const struct broker *broker, struct buffer *ids, struct error *err);
int kept_remove(const struct broker *broker, const char *id, struct error *err);

/* Returns whether the run has a kept outbox. If so, the entry's outcome is set to say why the seal
 * failed, where the outbox is, and how to finish the seal. */
bool kept_explain(const struct broker *broker, struct entry *entry);
/* Refuses a server's caller who already has KEPT_MAX_PER_CALLER kept outboxes. */
int kept_check_room(const struct broker *broker, struct error *err);
/* Removes the outboxes of runs that were pruned. */
int kept_sweep(const struct broker *broker, struct error *err);
