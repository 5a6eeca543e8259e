#include "broker/run/late_seal.h"

#include <fcntl.h>
#include <stdio.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/entry_content.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/core/exit_status.h"
#include "broker/core/idempotency.h"
#include "broker/core/lock.h"
#include "broker/retention/writer_lease.h"
#include "broker/run/recovery.h"
#include "broker/run/run_private.h"

/* A late seal in progress. `entry` starts as the run's failed entry, and is turned into the new
 * entry. */
struct late_seal {
    const struct broker *broker;
    const struct site *cluster_site;
    struct entry *entry;
    struct entry_link failed;
    struct kept_record record;
    int dir;
};

static void late_seal_free(struct late_seal *seal)
{
    kept_record_free(&seal->record);
    fd_close(&seal->dir);
}

static struct entry_link id_of_seal(const struct entry_link *failed)
{
    struct entry_link link = {0};
    struct digest key = entry_link_key(failed);
    snprintf(link.id, sizeof link.id, ENTRY_ID_PREFIX "%.*s", ENTRY_ID_DIGITS,
             digest_hex(&key).text);
    return link;
}

static int store_log(struct late_seal *seal, size_t number, struct error *err)
{
    struct entry_stream *stream = &seal->entry->streams[number];
    OWNED(capture_close)
    struct capture capture = {
        .file = openat(seal->dir, entry_stream_name(number), O_RDONLY | O_CLOEXEC),
        .limit = seal_limit(seal->entry, LIMIT_LOG_SIZE),
        .produced = seal->record.streams[number].produced,
    };
    if (capture.file < 0)
        return error_errno(err, errno, "cannot read the kept %s", entry_stream_name(number));
    hasher_start(&capture.whole);
    if (capture_store(&capture, seal->broker->store, stream, err) < 0)
        return -1;
    if (stream->cut)
        stream->whole = seal->record.streams[number].whole;
    return 0;
}

static int store_cell(struct late_seal *seal, struct error *err)
{
    OWNED(capture_close)
    struct capture capture = {
        .file = openat(seal->dir, CAPTURE_CELL_NAME, O_RDONLY | O_CLOEXEC),
        .limit = capture_cell_limit(seal_limit(seal->entry, LIMIT_LOG_SIZE)),
        .produced = seal->record.cell_bytes,
    };
    return capture.file < 0 ? error_errno(err, errno, "cannot read the kept result of the cell")
                            : capture_store_cell(&capture, seal->broker->store, seal->entry, err);
}

static int commit(struct late_seal *seal, int cancel_fd, struct error *err)
{
    struct entry *entry = seal->entry;
    struct digest head = {0};
    OWNED_FD channel_lock = -1;
    entry->self = id_of_seal(&seal->failed);
    entry->outcome = seal->record.outcome;
    status_note_secrets(entry, &seal->record.skipped);
    json_object_del(entry->request, IDEMPOTENCY_FIELD);
    value_set(&entry->request, LATE_SEAL_FIELD, statement_link(&seal->failed));
    if (entry->channel[0]) {
        channel_lock = lock_channel(seal->broker, entry->channel, &cancel_fd, err);
        if (channel_lock < 0 || log_find_head(seal->broker->store, entry->channel, &head, err) < 0)
            return -1;
    }
    entry->advanced = entry->channel[0] && digest_equal(&head, &entry_follows(entry)->digest) &&
                      (!json_is_true(json_object_get(entry->request, "atomic")) ||
                       status_is_success(&entry->outcome));
    return log_append(seal->broker->store, entry, err);
}

static int store_all(struct late_seal *seal, int cancel_fd, struct error *err)
{
    struct stage_limits limits = seal_stage_limits(seal->broker, seal->entry, cancel_fd);
    limits.grace_ms = 0;
    OWNED_STAGE stage;
    stage_begin(&stage, seal->broker, limits);
    broker_phase(seal->broker, "sealing");
    const struct site *site = seal->record.from_worker ? seal->cluster_site : &site_local;
    if (site->store_kept(seal->broker, seal->dir, &seal->record, seal->entry, err) < 0 ||
        (seal->entry->cell.present && store_cell(seal, err) < 0))
        return -1;
    return store_log(seal, 0, err) < 0 ? -1 : store_log(seal, 1, err);
}

/* Content that is held cannot be pruned, so the new entry can share it with the failed entry. */
static int hold_content(void *store, const struct entry_content *content, struct error *err)
{
    return store_hold(store, content->kind, &content->digest, err);
}

static int hold_shared(const struct broker *broker, const struct entry *failed, struct error *err)
{
    if (entry_visit_references(failed, EVERY_ROLE, hold_content, broker->store, err) < 0)
        return -1;
    int pruned = trust_is_pruned(broker->trust, failed, err);
    if (pruned > 0)
        return error_set(err, ERROR_NOT_FOUND, "%s was pruned, and its kept outbox with it",
                         failed->self.id);
    return pruned;
}

static int seal_kept(const struct broker *broker, const struct site *cluster_site, int cancel_fd,
                     struct entry *entry, struct error *err)
{
    OWNED(late_seal_free)
    struct late_seal seal = {.broker = broker,
                             .cluster_site = cluster_site,
                             .entry = entry,
                             .failed = entry->self,
                             .dir = -1};
    OWNED_LEASE lease = {0};
    if (log_check_signer(broker->store, err) < 0 || lease_begin(broker, &lease, err) < 0 ||
        hold_shared(broker, entry, err) < 0 ||
        (seal.dir = kept_open(broker, seal.failed.id, &seal.record, err)) < 0)
        return -1;
    if (store_all(&seal, cancel_fd, err) == 0 && commit(&seal, cancel_fd, err) == 0)
        return 0;
    lease_roll_back(&lease);
    return error_advise(err, "the outbox is still kept");
}

/* Returns 0 if the run has no late seal yet. Otherwise replaces `entry` with that seal, and returns
 * 1. */
static int find_seal(const struct broker *broker, struct entry *entry, struct error *err)
{
    struct digest digest;
    int found = log_find_id(broker->store, id_of_seal(&entry->self).id, &digest, err);
    if (found <= 0)
        return found;
    entry_free(entry);
    return broker_read(broker, &digest, entry, err) < 0 ? -1 : 1;
}

int late_seal(const struct broker *broker, const struct site *cluster_site, const char *ref,
              int cancel_fd, struct entry *entry, struct error *err)
{
    if (store_check_ours(broker->store, err) < 0)
        return -1;
    /* A run that could not get the store's lock has no entry until it is recovered. */
    recovery_if_dead(broker, ref);
    if (ref_resolve(broker, ref, entry, err) < 0)
        return -1;
    struct entry_link failed = entry->self;
    OWNED_FD run_lock = lock_run(broker, failed.id, err);
    if (run_lock < 0 && err->kind == ERROR_CONFLICT)
        return error_set(err, ERROR_BUSY, "%s is being sealed; try again when that has ended",
                         failed.id);
    int found = run_lock < 0 ? -1 : find_seal(broker, entry, err);
    if (found < 0 || (!found && seal_kept(broker, cluster_site, cancel_fd, entry, err) < 0))
        return -1;
    /* If the folder cannot be removed now, the next seal or prune of the run removes it. */
    kept_remove(broker, failed.id, &(struct error){0});
    return 0;
}
