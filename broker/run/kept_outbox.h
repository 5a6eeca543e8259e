/* Keeps the outbox of a run whose seal could not finish, so that `outseal seal` can finish it.
 *
 * Each is the folder kept/ID of the store, which holds:
 *
 *   record           how the code ended, as JSON
 *   stdout, stderr   what was captured
 *   outbox/          the outbox, for a run on this machine
 *   result           or the pack that a cluster's worker sent
 *
 * Invariants:
 *  - Keeping an outbox needs no free space and no lock on the database, since the lack of one of
 *    those is why most seals fail.
 *  - A folder appears in kept/ only once all of it is on the disk.
 *  - It is removed only after it was sealed, or after its run's entry was pruned. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "broker/cache/workspace.h"
#include "broker/core/caller.h"

#define KEPT_OUTBOX "outbox"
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
    struct skipped skipped; /* of the inputs */
    struct digest secrets;  /* as kept_digest_secrets gives it */
    bool from_worker;
    struct digest worker_report; /* in that worker's result */
};

#define OWNED_KEPT_RECORD OWNED(kept_record_free) struct kept_record

void kept_record_free(struct kept_record *record);
/* Tells later whether the same secrets were given again. `secrets` is a list as in mask.h. */
struct digest kept_digest_secrets(const char *id, const struct buffer *secrets);

/* Takes the disk space that kept_save will need. Call it before the code starts. */
int kept_reserve(const struct workspace *workspace, struct error *err);
/* Moves the workspace to kept/, without its inbox and scratch. */
int kept_save(const struct workspace *workspace, const struct kept_record *record,
              struct error *err);

/* Returns the open folder and fills a zeroed record, or fails with ERROR_NOT_FOUND. */
int kept_open(const struct broker *broker, const char *id, struct kept_record *record,
              struct error *err);
/* Stores the outbox that is in the open folder `dir`, as the state of `entry`. */
int kept_store_outbox(const struct broker *broker, int dir, struct kept_record *record,
                      struct entry *entry, struct error *err);
int kept_list(const struct broker *broker, struct buffer *ids, struct error *err);
int kept_remove(const struct broker *broker, const char *id, struct error *err);

/* If the run has a kept outbox, has its outcome say why, where it is and how to finish it. */
bool kept_explain(const struct broker *broker, struct entry *entry);
/* Refuses a caller who has as many kept outboxes as one may. */
int kept_check_room(const struct broker *broker, struct error *err);
/* Removes the outboxes of runs that were pruned. */
int kept_sweep(const struct broker *broker, struct error *err);
