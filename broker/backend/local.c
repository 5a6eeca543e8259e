/* Implements the backend that works on a store on this machine. */
#include "artifacts/store/lock_wait.h"
#include "base/env_var.h"
#include "base/home.h"
#include "broker/admin/keys.h"
#include "broker/backend/backend.h"
#include "broker/cache/eviction.h"
#include "broker/channel/channel_edit.h"
#include "broker/channel/live_runs.h"
#include "broker/channel/merge.h"
#include "broker/cluster/job_runner.h"
#include "broker/core/log_merkle.h"
#include "broker/grants/history.h"
#include "broker/report/report.h"
#include "broker/run/late_seal.h"
#include "broker/run/recovery.h"
#include "broker/session/holder_process.h"
#include "broker/session/session_control.h"
#include "broker/view/describe.h"
#include "broker/view/retrieve.h"

enum {
    /* A later command can do the recovery, so a reader need not wait long for a stuck writer. */
    RECOVERY_WAIT_MS = 3000,
};

static int seal(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err)
{
    return late_seal(broker, &site_cluster, ref, -1, entry, err);
}

static int check_port(const struct broker *broker, const char *channel, uint16_t port,
                      json_t **description, struct error *err)
{
    OWNED_LIVE_SESSION session = {0};
    if (session_check_port(broker, channel, NULL, port, &(struct grant_request){0}, &session, err) <
        0)
        return -1;
    *description = json_incref(session.description);
    return 0;
}

static int connect_port(const struct broker *broker, const char *channel, uint16_t port, int socket,
                        struct error *err)
{
    OWNED_LIVE_SESSION session = {0};
    if (session_check_port(broker, channel, NULL, port, &(struct grant_request){0}, &session, err) <
        0)
        return -1;
    return session_connect(broker, &session, port, socket, false, err);
}

static int list_channels(const struct broker *broker, entry_visitor *visit, void *context,
                         struct error *err)
{
    return channel_list(broker, "", visit, context, err);
}

/* A local store has all of its objects already, so there is nothing to prefetch. */
static int prefetch(const struct broker *broker, const struct read_request *read, struct error *err)
{
    return 0;
}

static int prefetch_entry(const struct broker *broker, const struct entry *entry, struct error *err)
{
    return 0;
}

static int sign_checkpoint(const struct broker *broker, struct checkpoint *checkpoint,
                           struct buffer *note, struct error *err)
{
    OWNED_LOG_MERKLE log_merkle = {0};
    return log_merkle_sign(broker, &log_merkle, checkpoint, note, err);
}

static const struct backend local_backend = {
    .run = run_execute,
    .put = put_paths,
    .fork = channel_fork,
    .reset = channel_reset,
    .merge = merge_into_channel,
    .drop = channel_drop,
    .rename = channel_rename,
    .seal = seal,
    .live_runs = describe_live_runs,
    .cancel = live_runs_cancel,
    .follow = run_output_follow,
    .session_start = holder_process_start,
    .session_list = session_registry_list,
    .session_describe = session_describe,
    .session_stop = session_stop,
    .session_check_port = check_port,
    .session_connect = connect_port,
    .channels = list_channels,
    .history = channel_history,
    .grants = grant_history_visit,
    .prefetch = prefetch,
    .prefetch_entry = prefetch_entry,
    .tar = retrieve_tar,
    .receipt = retrieve_receipt,
    .verify = verify_ref,
    .report = report_write,
    .export = export_bundle,
    .checkpoint = sign_checkpoint,
    .public_key = keys_describe_own,
    .known_keys = keys_list,
    .close = broker_close,
};

static int default_path(struct buffer *path, struct error *err)
{
    const char *chosen = env_var_get("OUTSEAL_STORE");
    const char *data = env_var_get("XDG_DATA_HOME");
    if (chosen) {
        buffer_printf(path, "%s", chosen);
    } else if (data && data[0] == '/') {
        buffer_printf(path, "%s/outseal", data);
    } else if (home_expand(path, "~/.local/share/outseal", err) < 0) {
        return err->kind == ERROR_INVALID ? error_advise(err, "--store takes one") : -1;
    }
    return buffer_check(path, err);
}

/* Even opening the database takes two files and a few blocks. If the disk is too full for that,
 * the cache is deleted to make room. */
static int open_store(struct broker *broker, const char *path, bool existed,
                      const struct keyring *given, struct error *err)
{
    if (broker_open(broker, path, given, err) == 0)
        return 0;
    if (err->code != ENOSPC)
        return -1;
    broker_close(broker);
    if (store_open_folder(path, &broker->store, err) == 0 && store_is_ours(broker->store))
        broker->dropped_bytes = cache_trim(broker, 0, NULL);
    broker_close(broker);
    if (broker_open(broker, path, given, err) < 0)
        return -1;
    if (!existed)
        store_set_new(broker->store);
    return 0;
}

int backend_open_local(struct broker *broker, const char *path, bool may_create,
                       const struct keyring *given, struct error *err)
{
    OWNED_BUFFER fallback = {0};
    broker->backend = &local_backend;
    if (path && !*path)
        return error_set(err, ERROR_INVALID, "the store's path is empty; give --store a folder");
    if (!path && default_path(&fallback, err) < 0)
        return -1;
    path = path ?: fallback.data;
    bool existed = store_is_at(path);
    if (!may_create && !existed)
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no store.db in %s; give --store the folder that has it, or make "
                         "a new store with 'outseal run', 'outseal put' or 'outseal session start'",
                         path);
    if (open_store(broker, path, existed, given, err) < 0)
        return -1;
    /* Recovery signs entries, and someone who checks a store against their own keys does not mean
     * to write to that store. */
    if (given->count > 0)
        return 0;
    lock_wait_cap(broker->store, RECOVERY_WAIT_MS);
    recovery_run(broker);
    lock_wait_cap(broker->store, 0);
    return 0;
}
