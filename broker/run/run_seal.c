/* Ends a run whose code has run: seals its state, or keeps its files if the seal cannot finish. */
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/state_tree.h"
#include "base/os/disk.h"
#include "broker/channel/seal.h"
#include "broker/core/exit_status.h"
#include "broker/run/run_private.h"

bool run_seals_tree(const struct run *run, enum state_tree tree)
{
    return run_tree_access(run, tree) == TREE_WRITABLE &&
           (run->outcome.status != EXEC_OUTBOX_LIMIT || tree < run->outcome.trees_that_fit);
}

/* Adds to the error of a run that passed its quota which trees stay the parent's, although the
 * outbox is sealed. */
static void note_unsealed_trees(struct run *run)
{
    char *error = run->entry->outcome.error;
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++)
        if (run_tree_access(run, tree) == TREE_WRITABLE && !run_seals_tree(run, tree))
            snprintf(error + strlen(error), sizeof run->entry->outcome.error - strlen(error),
                     "; %s stays as it was before the run", state_tree_name(tree));
}

/* Fails if any of the output could not be recorded. The outcome then says so, because a late seal
 * will sign the shortened log. */
static int check_output(struct run *run, struct error *err)
{
    struct entry_outcome *outcome = &run->entry->outcome;
    for (size_t i = 0; i < COUNT_OF(run->captures); i++) {
        if (!run->captures[i].failure)
            continue;
        snprintf(outcome->error, sizeof outcome->error, "the end of its %s could not be recorded",
                 entry_stream_name(i));
        return error_errno(err, run->captures[i].failure, "cannot record the output");
    }
    if (!run->cell_capture.failure)
        return 0;
    snprintf(outcome->error, sizeof outcome->error, "the end of its result could not be recorded");
    return error_errno(err, run->cell_capture.failure, "cannot record the cell's result");
}

static int store_and_commit(struct run *run, struct error *err)
{
    struct entry *entry = run->entry;
    OWNED_STAGE stage;
    stage_begin(&stage, run->broker,
                seal_stage_limits(run->broker, entry, run->request->cancel_fd));
    if (run->site->store_state(run, err) < 0 || run_store_logs(run, err) < 0)
        return -1;
    broker_phase(run->broker, "signing");
    status_note_secrets(entry, &run->skipped);
    entry->advanced = entry->channel[0] && !run->request->drill && !run->keeps_parent_state &&
                      (!run->request->atomic || status_is_success(&entry->outcome));
    return run_commit(run, err);
}

/* Returns whether a caller's outbox has filled a server's disk. Keeping that outbox would leave the
 * disk full for every other caller. */
static bool holds_servers_disk(const struct run *run)
{
    return run->outcome.filled_disk && run->admitted.policy.token &&
           disk_require(run->workspace.dir, 0, &(struct disk){0}, &(struct error){0}) < 0;
}

static void keep_outbox(struct run *run, const struct error *cause, struct kept_record *record)
{
    record->caller = caller_label(run->broker->caller);
    memcpy(record->channel, run->entry->channel, sizeof record->channel);
    snprintf(record->reason, sizeof record->reason, "%s",
             cause->code == ECANCELED ? "sealing did not finish soon after the cancel"
                                      : cause->message);
    for (size_t i = 0; i < COUNT_OF(run->captures); i++) {
        struct hasher whole = run->captures[i].whole;
        record->streams[i].produced = run->captures[i].produced;
        record->streams[i].whole = hasher_finish(&whole);
    }
    record->cell_bytes = run->cell_capture.produced;
    record->secrets =
        kept_digest_secrets(run->entry->self.id, &run->admitted.grants.egress_rules.secrets);
    if (!run->request->drill && !holds_servers_disk(run) &&
        run->site->prepare_to_keep(run, cause, record))
        kept_save(&run->workspace, record, &(struct error){0});
}

/* A run that could not get the store's lock does not wait for it a second time. Its intent stays,
 * and the next process to open the store logs it. The error then says where the outbox is. */
static int record_failure(struct run *run, struct error *err)
{
    if (err->code != EBUSY && run_record_failure(run, err) == 0)
        return 0;
    if (kept_explain(run->broker, run->entry))
        error_record(err, ERROR_SYSTEM, "%s", run->entry->outcome.error);
    return -1;
}

int run_seal(struct run *run, struct error *err)
{
    broker_phase(run->broker, "sealing");
    if (!run_seals_tree(run, STATE_OUTBOX) || run->outbox_lost) {
        workspace_remove(&run->workspace); /* first, since the outbox may have filled the disk */
        return run_store_logs(run, err) == 0 && run_commit(run, err) == 0
                   ? 0
                   : run_record_failure(run, err);
    }

    note_unsealed_trees(run);
    int result = check_output(run, err);
    OWNED_KEPT_RECORD record = {.outcome = run->entry->outcome};
    skipped_append(&record.skipped, &run->skipped);
    if (result < 0 || store_and_commit(run, err) < 0) {
        error_record_context(err, "sealing");
        keep_outbox(run, err, &record);
        return record_failure(run, err);
    }
    run->cache_grew =
        workspace_keep(&run->workspace, run->entry, policy_cache_size(&run->admitted.policy));
    return 0;
}
