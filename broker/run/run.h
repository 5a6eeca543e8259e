/* The life of a run.
 *
 * Invariants:
 *  - A run whose code has started, or whose URL was asked for, gets exactly one entry: sealed here,
 *    or `interrupted` by the next process to open the store. A run that is refused gets none,
 *    unless it was announced.
 *  - No grant opens before the intent that lists it is on the disk, and none outlasts the code.
 *  - The outbox is read only once no process of the run is left.
 *  - An outbox that is within its limits is sealed, or else kept for a later seal; see
 * kept_outbox.h.
 *  - A channel moves in the same durable commit as the receipt, or not at all. */
#pragma once

#include "broker/channel/uploaded_files.h"
#include "broker/grants/grants.h"

/* What makes a run a drill. It advances no channel. */
struct run_drill {
    struct grant_request canaries;
    /* Adds the table to the entry, once that has its outcome and its logs. */
    int (*judge)(void *context, struct entry *entry, struct error *err);
    void *context;
};

struct run_request {
    const char *channel; /* each of these three may be NULL */
    const char *from;
    const char *expect;
    const struct buffer *argv; /* and these three are lists of strings */
    const struct buffer *variables;
    const struct buffer *inputs;
    const struct uploaded *sent_inputs; /* these two are optional */
    const struct uploaded *files;       /* to write first */
    const char *image;                  /* each of these three is NULL for the default */
    const char *engine;
    const char *runtime;
    struct cluster *cluster; /* where it is to run, or NULL for this machine */
    struct grant_request grants;
    struct limits limits; /* 0 for the default */
    /* An operator's own: grants that the caller's part of the policy has no say in, and limits that
     * the caller can only lower. */
    struct grant_request standing;
    struct limits ceiling;
    const struct buffer *standing_variables; /* optional; the caller's `variables` override them */
    bool atomic;
    bool scratch;
    bool all_inputs;                  /* a folder's ignored files and credentials are taken too */
    int stdin_fd;                     /* read to its end before the run, or -1 */
    const struct buffer *stdin_bytes; /* optional, in place of that */
    /* The caller has data on its stdin and did not pass it on, so the code's reads of stdin fail.
     */
    bool stdin_fails;
    /* Optional: the run that this one replays. Its inputs, stdin, image and engine then stand in
     * for those above, and `variables` has the image's too. */
    const struct entry *repeats;
    const struct run_drill *drill; /* optional */

    const struct sink *live[2]; /* optional; written from other threads, as engine.h says */
    int cancel_fd;              /* or -1 */
    void (*on_start)(void);     /* optional: called just before the code starts */
};

/* Whether runs can be kept in this store, and kept from it. */
int run_check_store(const struct broker *broker, struct error *err);

/* Fails as run_execute would if policy or the request's own form is against it. */
int run_check(const struct broker *broker, const struct run_request *request, struct error *err);
/* For a run that is to wait, under the broker's reserved id. From here on it is on record, and gets
 * an entry even if the power fails. Mark the reserved id as announced, and run_execute must follow.
 */
int run_announce(const struct broker *broker, const struct run_request *request, struct error *err);
/* Succeeds if there is a receipt, whatever became of the command. Fills a zeroed entry. */
int run_execute(const struct broker *broker, const struct run_request *request, struct entry *entry,
                struct error *err);
