#include "broker/run/recovery.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/channel/live_runs.h"
#include "broker/channel/seal.h"
#include "broker/core/cache_folder.h"
#include "broker/core/lock.h"
#include "broker/core/session_registry.h"
#include "broker/grants/network.h"
#include "broker/retention/writer_lease.h"
#include "broker/run/cleanup_retry.h"
#include "broker/run/kept_outbox.h"

struct drill_folder recovery_drill_folder(const char *id)
{
    struct drill_folder path;
    snprintf(path.text, sizeof path.text, "/tmp/outseal-drill-%s", id + strlen(ENTRY_ID_PREFIX));
    return path;
}

/* The intent of a session's end dates from before the session's start. The end should have the last
 * state that the session sealed, and keeps its older parent only if that state cannot be read. */
static int follow_last_seal(const struct broker *broker, struct entry *end, struct error *err)
{
    if (channel_follow_head(broker, end, NULL, &(struct error){0}) < 0)
        return 0;
    return seal_state(broker, end, &end->parent_state, NULL, NULL, err);
}

static int record(const struct broker *broker, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    bool ends_session = session_entry_event(entry) == SESSION_EVENT_END;
    if (((entry->network || ends_session) && lease_begin(broker, &lease, err) < 0) ||
        (entry->network && network_recover(broker, entry, err) < 0) ||
        (ends_session && follow_last_seal(broker, entry, err) < 0))
        return -1;
    kept_explain(broker, entry);
    return log_append(broker->store, entry, err);
}

static int open_runs(const struct broker *broker)
{
    return dir_open(store_dir(broker->store), "cache/" CACHE_RUNS);
}

/* Removes the residue, which is the engine's list of the containers and cgroups that the run may
 * have left. Fails only if the residue could neither be removed nor be saved for another
 * attempt. */
static int sweep(const struct broker *broker, const struct entry *entry,
                 const struct buffer *residue, struct error *err)
{
    struct error ignored;
    const struct engine *engine;
    if (residue->size == 0 ||
        engine_find(value_text(entry->execution, "engine"), &engine, &ignored) < 0 ||
        engine->sweep(entry->self.id, residue, false, &ignored) == 0)
        return 0;
    return cleanup_retry_add(broker, entry->self.id, engine, residue, err);
}

int recovery_of_locked_run(const struct broker *broker, const char *id, struct error *err)
{
    /* The intent is read under the lock, because the run may have finished since it was listed. */
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER residue = {0};
    int unfinished = intent_read(broker->store, id, &entry, &residue, err);
    if (unfinished > 0 && sweep(broker, &entry, &residue, err) < 0)
        unfinished = -1; /* the intent stays, as the only record of the residue */
    dir_remove(AT_FDCWD, recovery_drill_folder(id).text);
    OWNED_FD runs = open_runs(broker);
    if (runs >= 0)
        dir_remove(runs, id);
    if (unfinished < 0 || (unfinished > 0 && record(broker, &entry, err) < 0))
        return -1;
    /* The run counts as live while this process has its lock, and without its FIFO it would be
     * described as queued. So the FIFO stays until the run has its entry. */
    cancel_listener_remove(broker, id);
    network_remove_journal(broker, id);
    return 0;
}

void recovery_if_dead(const struct broker *broker, const char *id)
{
    struct error ignored;
    OWNED_FD dead = entry_id_is_valid(id) ? lock_run(broker, id, &ignored) : -1;
    if (dead >= 0)
        recovery_of_locked_run(broker, id, &ignored);
}

static void recover_each_in(const struct broker *broker, int folder)
{
    OWNED(dir_names_free) struct dir_names left = {0};
    if (folder >= 0 && dir_list(folder, &left, &(struct error){0}) == 0)
        for (size_t i = 0; i < left.count; i++)
            recovery_if_dead(broker, left.names[i]);
}

void recovery_run(const struct broker *broker)
{
    if (!store_is_ours(broker->store))
        return;
    cleanup_retry_all(broker);
    OWNED_FD runs = open_runs(broker);
    OWNED_BUFFER ids = {0};
    intent_list(broker->store, &ids, &(struct error){0});
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));)
        recovery_if_dead(broker, id);

    /* A broker that died after its commit leaves a workspace, a FIFO or a journal, and no intent.
     */
    OWNED_FD journals = network_open_folder(broker);
    OWNED_FD fifos = dir_open(store_dir(broker->store), "cache/" CACHE_CANCEL);
    recover_each_in(broker, runs);
    recover_each_in(broker, fifos);
    recover_each_in(broker, journals);
    holds_remove_ended(broker);
    session_registry_sweep(broker);
}
