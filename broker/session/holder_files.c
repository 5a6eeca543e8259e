/* Stores the files of a live session after a command, and adds the files of a put or of a command's
 * inputs. The code may undo a pause that is made with signals, so nothing here relies on the pause
 * for its safety. */
#include <fcntl.h>
#include <stdio.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "artifacts/worktree/checkout_live.h"
#include "base/mutex.h"
#include "broker/cache/root_layer.h"
#include "broker/channel/channel.h"
#include "broker/channel/seal.h"
#include "broker/grants/unresolved.h"
#include "broker/run/session_result.h"
#include "broker/session/holder_private.h"
#include "executor/supervise/session_container.h"

#define STAGING "staging"

int holder_follow_parent(struct holder *holder, const struct entry *next, struct error *err)
{
    struct working_copy *copies = holder->run.workspace.trees;
    copies[STATE_OUTBOX].base = state_scan_base(next, STATE_OUTBOX);
    copies[STATE_HOME].base = state_scan_base(next, STATE_HOME);
    struct working_copy *root = &copies[STATE_ROOT];
    struct optional_digest changes = state_scan_base(next, STATE_ROOT);
    if (root->access != TREE_WRITABLE)
        return 0;
    return root_layer_make(holder->broker.store, &root->image.digest,
                           changes.present ? &changes.digest : NULL, true, &root->base.digest, err);
}

/* A stat cache may name only content that the channel's head has. */
static void forget_files(struct holder *holder)
{
    struct working_copy *copies = holder->run.workspace.trees;
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (copies[tree].access == TREE_WRITABLE)
            stat_cache_free(&copies[tree].index);
}

static int scan(struct holder *holder, const struct stat_tree *stat_tree,
                struct scanned_state *scanned, struct error *err)
{
    struct run *run = &holder->run;
    struct workspace *workspace = &run->workspace;
    struct live_scan live = {.most_bytes = holder->most_bytes, .copy_dir = workspace->dir};
    OWNED_BUFFER mount_points = {0};
    session_container_list_mount_points(holder->container, &mount_points);
    struct state_scan job = {.store = holder->broker.store,
                             .volume = workspace->volume,
                             .copies = workspace->trees,
                             .secrets = &run->admitted.grants.egress_rules.secrets,
                             .stat_tree = stat_tree,
                             .live = &live,
                             .home_mount_points = &mount_points};
    struct timespec clock = stat_cache_clock(workspace->dir);
    int result = state_scan_store(&job, scanned, err);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (workspace->trees[tree].access == TREE_WRITABLE)
            stat_cache_finish_at(&workspace->trees[tree].index, clock);
    return run_local_check_workspace(run, err) < 0 ? -1 : result;
}

/* Sets `pause` to how firmly the container was paused throughout. If that is PAUSE_ENDED, the
 * container has ended or is about to, and the scan does not count. */
static int scan_paused(struct holder *holder, enum pause_kind *pause, struct scanned_state *scanned,
                       struct error *err)
{
    const struct workspace *workspace = &holder->run.workspace;
    uint64_t entries = 0;
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        entries += workspace->trees[tree].usage.entries;
    *pause = session_container_pause(holder->container);
    OWNED_STAT_TREE *stat_tree = stat_tree_gather(workspace->volume, entries);
    if (*pause == PAUSE_ENDED || !session_container_fits(holder->container, stat_tree))
        *pause = PAUSE_ENDED;
    int result = *pause == PAUSE_ENDED ? 0 : scan(holder, stat_tree, scanned, err);
    enum pause_kind afterwards = session_container_check_pause(holder->container);
    *pause = afterwards > *pause ? afterwards : *pause;
    holder->run.admitted.choice.engine->resume(holder->container);
    return *pause == PAUSE_ENDED ? 0 : result;
}

/* Stores the trees that are within the quota, as the end of a run would. */
static int scan_ended(struct holder *holder, struct exec_outcome *outcome,
                      struct scanned_state *scanned, struct error *err)
{
    struct run *run = &holder->run;
    scanned_state_free(scanned);
    *scanned = (struct scanned_state){0};
    holder_await_end(holder);
    if (holder->has_failed) {
        *err = holder->failure;
        return -1;
    }
    if (holder->ending.status == EXEC_OUTBOX_LIMIT) {
        outcome->status = EXEC_OUTBOX_LIMIT;
        outcome->trees_that_fit = holder->ending.trees_that_fit;
        memcpy(outcome->detail, holder->ending.detail, sizeof outcome->detail);
    }
    if (!run_seals_tree(run, STATE_OUTBOX))
        return 0;
    run_local_drop_unsealed(run);
    return scan(holder, NULL, scanned, err);
}

/* Returns the answer to "seal", or NULL. `end` gets the end of the stored network log. */
static json_t *store_all(struct holder *holder, int connection, struct exec_outcome *outcome,
                         struct journal_position *end, struct error *err)
{
    struct run *run = &holder->run;
    const struct broker *broker = &holder->broker;
    OWNED_STAGE stage;
    stage_begin(&stage, broker, seal_stage_limits(broker, &holder->end, connection));
    OWNED_ENTRY next = {.kind = ENTRY_RUN};
    OWNED_SCANNED_STATE scanned = {0};
    enum pause_kind pause;
    memcpy(next.channel, holder->end.channel, sizeof next.channel);
    if (channel_follow_head(broker, &next, NULL, err) < 0 ||
        holder_follow_parent(holder, &next, err) < 0 ||
        scan_paused(holder, &pause, &scanned, err) < 0 ||
        (pause == PAUSE_ENDED && scan_ended(holder, outcome, &scanned, err) < 0) ||
        network_seal_so_far(&run->network, &next, end, err) < 0 ||
        unresolved_store(broker, &run->admitted.grants.egress_rules, outcome->unresolved, &next,
                         err) < 0 ||
        content_flush(broker->store, err) < 0)
        return NULL;
    struct error broken;
    if (!outcome->detail[0] && egress_check(&run->network.egress, &broken) < 0)
        snprintf(outcome->detail, sizeof outcome->detail,
                 "%.160s; the session has no network until it is started again", broken.message);
    json_t *answer = session_result_write_outcome(outcome);
    value_set(&answer, "pause", json_string(session_container_pause_name(pause)));
    session_result_write_state(&answer, &scanned, &next);
    if (!answer)
        error_record(err, ERROR_SYSTEM, "out of memory");
    return answer;
}

int holder_seal(struct holder *holder, int connection, struct exec_outcome outcome,
                struct error *err)
{
    MUTEX_GUARD(&holder->store_mutex);
    OWNED_LEASE lease = {0};
    OWNED_JOURNAL_POSITION end = {0};
    json_t *answer = lease_begin(&holder->broker, &lease, err) < 0
                         ? NULL
                         : store_all(holder, connection, &outcome, &end, err);
    if (!answer) {
        forget_files(holder);
        lease_roll_back(&lease);
        return -1;
    }
    json_auto_t *confirmation = NULL;
    if (session_message_send(connection, answer, NULL, 0, err) < 0 ||
        holder_receive(holder, connection, &confirmation, NULL, err) < 0) {
        forget_files(holder);
        return -1;
    }
    network_mark_sealed(&holder->run.network, &end);
    return 0;
}

static int copy_in(const struct holder *holder, const struct digest *paths,
                   const struct digest *source, const char *folder, struct error *err)
{
    const struct workspace *workspace = &holder->run.workspace;
    OWNED_FD staging = dir_ensure(workspace->dir, STAGING, 0700);
    struct stat before;
    OWNED_FD dir = staging < 0 ? -1 : dir_open_forced(workspace->dir, folder, S_IRWXU, &before);
    if (dir < 0)
        return error_errno(err, errno, "cannot open the session's files");
    struct live_checkout job = {
        .store = holder->broker.store, .owner = engine_host_id(), .staging = staging};
    int result = checkout_live(&job, paths, source, dir, err);
    fchmod(dir, before.st_mode);
    return result;
}

/* Files that took the volume over its quota would end the session, and its unsealed files would be
 * lost. The container must be paused. */
static int check_put_fits(const struct holder *holder, const struct buffer *trees,
                          struct error *err)
{
    uint64_t limit = holder->run.admitted.limits.of[LIMIT_OUTBOX_SIZE];
    struct dir_usage added = {0};
    struct dir_usage freed = {0};
    OWNED_FD outbox = dir_open(holder->run.workspace.dir, WORKSPACE_OUTBOX);
    BUFFER_EACH (const struct digest, tree, trees)
        if (checkout_live_measure(holder->broker.store, tree, outbox, &added, &freed, err) < 0)
            return -1;
    if (session_container_has_room(holder->container, &added, &freed))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "the files would take the session over its --outbox-size of %s, which counts "
                     "/tmp too; remove some files, or start a session with a larger size",
                     units_size(limit).text);
}

static int check_expected(int outbox, const json_t *expected, struct error *err)
{
    OWNED_BUFFER path = {0};
    if (!expected)
        return 0;
    if (!value_to_bytes(json_object_get(expected, "path"), &path))
        return error_memory(err);
    struct tree_entry file = {.size = value_number(expected, "size"),
                              .mode = (unsigned)value_number(expected, "mode")};
    value_to_digest(json_object_get(expected, "digest"), &file.digest);
    if (checkout_live_has(outbox, buffer_text(&path), &file))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "a process has changed %s since the last step, so nothing was written; run "
                     "any command to keep that change, and read the file again",
                     buffer_text(&path));
}

int holder_put(struct holder *holder, int connection, const json_t *message, int *fds,
               struct error *err)
{
    OWNED_BUFFER trees = {0};
    OWNED_BUFFER removed = {0};
    struct digest state = {0};
    value_to_digest(json_object_get(message, "state"), &state);
    MUTEX_GUARD(&holder->store_mutex);
    if (session_message_read_bytes(message, "trees", &trees, err) < 0 ||
        session_message_read_bytes(message, "removed", &removed, err) < 0)
        return -1;
    /* A server that reloads then sees all the new files at once. */
    session_container_pause(holder->container);
    OWNED_FD outbox = dir_open(holder->run.workspace.dir, WORKSPACE_OUTBOX);
    int result = check_expected(outbox, json_object_get(message, "expected"), err)
                     ?: check_put_fits(holder, &trees, err);
    for (const char *path = NULL; result == 0 && (path = buffer_next_item(&removed, path));)
        result = checkout_live_remove(outbox, path, err);
    BUFFER_EACH (const struct digest, tree, &trees)
        result = result < 0 ? -1 : copy_in(holder, tree, &state, WORKSPACE_OUTBOX, err);
    holder->run.admitted.choice.engine->resume(holder->container);
    return result < 0 ? error_wrap(err, "writing to the session")
                      : session_message_send(connection, json_object(), NULL, 0, err);
}

int holder_add_inputs(struct holder *holder, const struct digest *inbox, struct buffer *names,
                      struct error *err)
{
    struct digest empty = tree_empty();
    if (digest_equal(inbox, &empty))
        return 0;
    MUTEX_GUARD(&holder->store_mutex);
    OWNED_TREE top = {0};
    OWNED_FD dir = dir_open(holder->run.workspace.dir, WORKSPACE_INBOX);
    if (tree_load(holder->broker.store, inbox, &top, err) < 0)
        return -1;
    for (size_t i = 0; i < top.count; i++)
        if (faccessat(dir, top.entries[i].name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return error_set(err, ERROR_CONFLICT,
                             "/inbox/%s belongs to the session or to a command that is running; "
                             "give this input another name",
                             top.entries[i].name);
    for (size_t i = 0; i < top.count; i++)
        buffer_append_item(names, top.entries[i].name);
    if (buffer_check(names, err) < 0 || copy_in(holder, inbox, inbox, WORKSPACE_INBOX, err) < 0)
        return error_wrap(err, "preparing the inbox");
    return 0;
}

void holder_remove_inputs(struct holder *holder, const struct buffer *names)
{
    if (names->size == 0)
        return;
    MUTEX_GUARD(&holder->store_mutex);
    OWNED_FD dir = dir_open(holder->run.workspace.dir, WORKSPACE_INBOX);
    for (const char *name = NULL; (name = buffer_next_item(names, name));)
        dir_remove(dir, name);
}
