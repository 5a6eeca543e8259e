#include "broker/cluster/late_seal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/entry_content.h"
#include "artifacts/receipt/signed_json.h"
#include "artifacts/receipt/statement.h"
#include "base/env_var.h"
#include "base/mask.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/cluster/worker_result.h"
#include "broker/core/exit_status.h"
#include "broker/core/idempotency.h"
#include "broker/core/lease.h"
#include "broker/core/lock.h"
#include "broker/run/kept_outbox.h"
#include "broker/run/output_capture.h"
#include "broker/run/recovery.h"

/* The entry is the failed one, until it is turned into the new one. */
struct sealing {
    const struct broker *broker;
    struct entry *entry;
    struct entry_link failed;
    struct kept_record record;
    int dir;
};

static void sealing_free(struct sealing *job)
{
    kept_record_free(&job->record);
    fd_close(&job->dir);
}

static struct entry_link id_of_seal(const struct entry_link *failed)
{
    struct entry_link link = {0};
    struct digest key = entry_link_key(failed);
    snprintf(link.id, sizeof link.id, ENTRY_ID_PREFIX "%.*s", ENTRY_ID_DIGITS,
             digest_hex(&key).text);
    return link;
}

static int read_secrets(const struct sealing *job, struct buffer *secrets, struct error *err)
{
    const json_t *grants = json_object_get(job->entry->request, "grants");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        const char *name = value_text(grant, "name");
        if (strcmp(value_text(grant, "kind"), "secret") == 0 &&
            !mask_add(secrets, env_var_get(name) ?: ""))
            return error_set(err, ERROR_INVALID,
                             "the outbox must be searched for the secret %s; export it again",
                             name);
    }
    if (buffer_check(secrets, err) < 0)
        return -1;
    struct digest given = kept_digest_secrets(job->failed.id, secrets);
    if (!digest_equal(&given, &job->record.secrets))
        return error_set(err, ERROR_INVALID,
                         "a secret has another value than the run was given, so the outbox cannot "
                         "be searched for it; export the value that it had");
    return 0;
}

static int store_outbox(struct sealing *job, struct error *err)
{
    struct store *store = job->broker->store;
    OWNED_BUFFER secrets = {0};
    if (read_secrets(job, &secrets, err) < 0)
        return -1;
    OWNED_FD outbox = dir_open_forced(job->dir, KEPT_OUTBOX, S_IRWXU, &(struct stat){0});
    if (outbox < 0)
        return error_errno(err, errno, "cannot read the kept outbox");

    OWNED_STAT_CACHE known = {0};
    OWNED_STAT_CACHE seen = {0};
    OWNED_SPECULATIVE_TAR speculative_tar;
    speculative_tar_start(&speculative_tar, store);
    struct secret_filter secret_filter = {
        .secrets = &secrets, .parent_state = &job->entry->parent_state, .store = store};
    struct scan scan = {.store = store,
                        .skipped = &job->record.skipped,
                        .speculative_tar = &speculative_tar,
                        .known = &known,
                        .seen = &seen,
                        .secret_filter = &secret_filter};
    struct digest state;
    if (scan_outbox(&scan, outbox, &state, err) < 0)
        return -1;
    return seal_scanned(job->broker, job->entry, &state, scan.skipped, &speculative_tar, err);
}

/* The worker has searched it for secrets already. */
static int store_worker_result(struct sealing *job, struct error *err)
{
    OWNED_WORKER_RESULT result = {.pack.file = -1};
    OWNED_TRANSFER_SET given = {0};
    uint64_t most_bytes;
    int file = openat(job->dir, KEPT_RESULT, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot read the kept result");
    if (worker_result_open(&result, file, &job->record.account, err) < 0 ||
        worker_result_list_given(job->broker->store, job->entry, &given, &most_bytes, err) < 0)
        return -1;
    return worker_result_seal(&result, job->broker, &given, most_bytes, job->entry,
                              &job->record.skipped, err);
}

static int store_log(struct sealing *job, size_t number, struct error *err)
{
    struct entry_stream *stream = &job->entry->streams[number];
    OWNED(capture_close)
    struct capture capture = {
        .file = openat(job->dir, entry_stream_name(number), O_RDONLY | O_CLOEXEC),
        .limit = seal_limit(job->entry, LIMIT_LOG_SIZE),
        .produced = job->record.streams[number].produced,
    };
    if (capture.file < 0)
        return error_errno(err, errno, "cannot read the kept %s", entry_stream_name(number));
    hasher_start(&capture.whole);
    if (capture_store(&capture, job->broker->store, stream, err) < 0)
        return -1;
    if (stream->cut)
        stream->whole = job->record.streams[number].whole;
    return 0;
}

static int commit(struct sealing *job, int cancel_fd, struct error *err)
{
    struct entry *entry = job->entry;
    OWNED_ENTRY head = {0};
    OWNED_FD turn = -1;
    entry->self = id_of_seal(&job->failed);
    entry->outcome = job->record.outcome;
    status_note_secrets(entry, &job->record.skipped);
    json_object_del(entry->request, IDEMPOTENCY_FIELD);
    value_set(&entry->request, LATE_SEAL_FIELD, statement_link(&job->failed));
    if (entry->channel[0] &&
        ((turn = lock_channel(job->broker, entry->channel, &cancel_fd, err)) < 0 ||
         channel_head(job->broker, entry->channel, &head, err) < 0))
        return -1;
    entry->advanced = entry->channel[0] &&
                      digest_equal(&head.self.digest, &entry->previous.digest) &&
                      (!json_is_true(json_object_get(entry->request, "atomic")) ||
                       status_is_success(&entry->outcome));
    return log_append(job->broker->store, entry, err);
}

static int store_all(struct sealing *job, int cancel_fd, struct error *err)
{
    struct stage_limits limits = seal_stage_limits(job->broker, job->entry, cancel_fd);
    limits.grace_ms = 0;
    OWNED_STAGE stage;
    stage_begin(&stage, job->broker, limits);
    broker_phase(job->broker, "sealing");
    if ((job->record.from_worker ? store_worker_result : store_outbox)(job, err) < 0)
        return -1;
    return store_log(job, 0, err) < 0 ? -1 : store_log(job, 1, err);
}

/* Once it is held, no prune can take what the new entry shares with the failed one. */
static int hold_content(void *store, const struct entry_content *content, struct error *err)
{
    return store_hold(store, content->is_folder ? HOLD_TREE : HOLD_OBJECT, &content->digest, err);
}

static int hold_shared(const struct broker *broker, const struct entry *failed, struct error *err)
{
    struct image image = {0};
    if (store_hold(broker->store, HOLD_TREE, &failed->parent_state, err) < 0 ||
        entry_visit_content(failed, hold_content, broker->store, err) < 0 ||
        (image_from_resource(failed->image, &image) && image.has_tree &&
         store_hold(broker->store, HOLD_TREE, &image.tree, err) < 0))
        return -1;
    int pruned = trust_is_pruned(broker->trust, failed, err);
    if (pruned > 0)
        return error_set(err, ERROR_NOT_FOUND, "%s was pruned, and its kept outbox with it",
                         failed->self.id);
    return pruned;
}

static int seal_kept(const struct broker *broker, int cancel_fd, struct entry *entry,
                     struct error *err)
{
    OWNED(sealing_free) struct sealing job = {broker, entry, entry->self, .dir = -1};
    OWNED_LEASE lease = {0};
    if (log_check_signer(broker->store, err) < 0 || lease_begin(broker, &lease, err) < 0 ||
        hold_shared(broker, entry, err) < 0 ||
        (job.dir = kept_open(broker, job.failed.id, &job.record, err)) < 0)
        return -1;
    if (store_all(&job, cancel_fd, err) == 0 && commit(&job, cancel_fd, err) == 0)
        return 0;
    lease_give_back(&lease);
    return error_advise(err, "the outbox is still kept");
}

/* Returns 1 with the entry replaced by the one that sealed it, or 0. */
static int find_seal(const struct broker *broker, struct entry *entry, struct error *err)
{
    struct digest digest;
    int found = log_find_id(broker->store, id_of_seal(&entry->self).id, &digest, err);
    if (found <= 0)
        return found;
    entry_free(entry);
    return broker_read(broker, &digest, entry, err) < 0 ? -1 : 1;
}

/* A run that could not get the store's lock has no entry until it is recovered. */
static void recover(const struct broker *broker, const char *ref)
{
    struct error ignored;
    OWNED_FD dead = entry_id_is_valid(ref) ? lock_run(broker, ref, &ignored) : -1;
    if (dead >= 0)
        recovery_of_held(broker, ref, &ignored);
}

int late_seal(const struct broker *broker, const char *ref, int cancel_fd, struct entry *entry,
              struct error *err)
{
    recover(broker, ref);
    if (store_check_ours(broker->store, err) < 0 || ref_resolve(broker, ref, entry, err) < 0)
        return -1;
    struct entry_link failed = entry->self;
    OWNED_FD alone = lock_run(broker, failed.id, err);
    if (alone < 0 && err->kind == ERROR_CONFLICT)
        return error_set(err, ERROR_BUSY, "%s is being sealed; try again when that has ended",
                         failed.id);
    int found = alone < 0 ? -1 : find_seal(broker, entry, err);
    if (found < 0 || (!found && seal_kept(broker, cancel_fd, entry, err) < 0))
        return -1;
    /* If this fails, the next seal or prune of the run removes it. */
    kept_remove(broker, failed.id, &(struct error){0});
    return 0;
}
