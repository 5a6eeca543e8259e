#include "broker/channel/put_fork_reset.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/store/content.h"
#include "artifacts/tree/tree_overlay.h"
#include "artifacts/worktree/scan.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/channel/upload_skipped.h"
#include "broker/core/caller_scope.h"
#include "broker/core/session_message.h"
#include "broker/retention/writer_lease.h"

static int prepare(const struct broker *broker, const char *channel, struct lease *lease,
                   struct error *err)
{
    if ((channel && (channel_check_name(channel, err) < 0 ||
                     caller_check_channel(broker, channel, err) < 0)) ||
        log_check_signer(broker->store, err) < 0)
        return -1;
    return lease_begin(broker, lease, err);
}

/* `scan` is the scan that produced the state, and is zeroed if there was none. */
static int commit(const struct broker *broker, struct entry *entry, const struct digest *state,
                  const struct scan *scan, struct error *err)
{
    broker_phase(broker, "signing");
    if (seal_state(broker, entry, state, scan->skipped, scan->speculative_tar, err) < 0)
        return -1;
    return log_append(broker->store, entry, err);
}

void edit_name_of_copy(const char *path, char name[static NAME_MAX + 1])
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), path + start);
    if (!tree_name_is_valid(name))
        name[0] = '\0';
}

/* Stores one path as a tree that holds only the copy of that path. */
static int store_path_as_tree(struct scan *scan, const char *path, struct buffer *names,
                              struct digest *tree, struct error *err)
{
    char name[NAME_MAX + 1];
    struct tree_item item;
    edit_name_of_copy(path, name);
    buffer_append_item(names, name[0] ? name : ".");
    if (scan_host_path(scan, path, name, &item, err) < 0)
        return -1;
    *tree = item.entry.digest;
    if (!name[0])
        return 0;
    OWNED_BUFFER node = {0};
    tree_start(&node);
    tree_add(&node, &item.entry);
    return tree_save(scan->store, &node, tree, err);
}

/* The files reach a session before the put is committed. If the commit then fails, the session's
 * next seal stores them, whereas in the other order that seal could undo the put. */
static int copy_to_session(const struct broker *broker, const struct entry *entry,
                           const struct buffer *trees, const struct digest *state,
                           struct error *err)
{
    OWNED_LIVE_SESSION session = {0};
    if (!entry->advanced || !session_registry_has(broker, entry->channel))
        return 0;
    if (session_registry_find(broker, entry->channel, NULL, &session, err) < 0 ||
        content_flush(broker->store, err) < 0)
        return -1;
    return session_message_call(broker, &session,
                                json_pack("{ss so so}", "op", "put", "trees",
                                          session_message_bytes(trees), "state",
                                          value_from_digest(state)),
                                err);
}

/* Lays the trees over the parent's state in order, and commits the result. `names` lists what was
 * put. */
static int commit_put(const struct broker *broker, struct entry *entry, const struct buffer *trees,
                      const struct buffer *names, const struct scan *scan, struct error *err)
{
    struct timespec now;
    struct digest state;
    clock_gettime(CLOCK_REALTIME, &now);
    entry->request = seal_request(broker, entry);
    if (buffer_check(names, err) < 0 || buffer_check(trees, err) < 0 ||
        tree_overlay(broker->store, &entry->parent_state, (const struct digest *)trees->data,
                     trees->size / sizeof state, now, &state, err) < 0 ||
        seal_add_list(broker, entry, "names", value_from_items(names), err) < 0 ||
        copy_to_session(broker, entry, trees, &state, err) < 0)
        return -1;
    return commit(broker, entry, &state, scan, err);
}

static int begin_put(const struct broker *broker, const char *channel, struct entry *entry,
                     int *lock, struct error *err)
{
    entry->advanced = channel;
    return channel_begin(broker, ENTRY_PUT, &(struct placement){.channel = channel}, entry, lock,
                         err);
}

/* Guesses whether the artifact will consist of exactly these paths, in this order. It is only a
 * guess, because the channel is not locked yet and its head may still move. */
static bool paths_seem_new(const struct broker *broker, const char *channel,
                           const struct buffer *paths)
{
    struct error ignored;
    OWNED_ENTRY head = {0};
    OWNED_TREE top = {0};
    if (channel && ref_resolve(broker, channel, &head, &ignored) == 0 &&
        tree_load(broker->store, &head.state, &top, &ignored) < 0)
        return false;
    char last[NAME_MAX + 1] = "";
    for (const char *path = NULL; (path = buffer_next_item(paths, path));) {
        char name[NAME_MAX + 1];
        edit_name_of_copy(path, name);
        if (strcmp(name, last) < 0 || (name[0] ? tree_find(&top, name) != NULL : top.count > 0))
            return false;
        memcpy(last, name, sizeof last);
    }
    return true;
}

static int put_paths(const struct broker *broker, const char *channel, const struct buffer *paths,
                     bool takes_all, struct entry *entry, struct error *err)
{
    broker_phase(broker, "storing");
    OWNED_SKIPPED skipped = {0};
    OWNED_SPECULATIVE_TAR speculative_tar;
    speculative_tar_start(&speculative_tar, broker->store);
    struct scan scan = {.store = broker->store,
                        .skipped = &skipped,
                        .takes_all = takes_all,
                        .speculative_tar =
                            paths_seem_new(broker, channel, paths) ? &speculative_tar : NULL};
    OWNED_BUFFER names = {0};
    OWNED_BUFFER trees = {0};
    for (const char *path = NULL; (path = buffer_next_item(paths, path));) {
        struct digest *tree = buffer_extend(&trees, sizeof *tree);
        if (!tree)
            return error_memory(err);
        if (store_path_as_tree(&scan, path, &names, tree, err) < 0)
            return -1;
    }

    OWNED_FD lock = -1;
    if (begin_put(broker, channel, entry, &lock, err) < 0)
        return -1;
    return commit_put(broker, entry, &trees, &names, &scan, err);
}

int edit_put(const struct broker *broker, const char *channel, const struct buffer *paths,
             bool takes_all, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    if (buffer_check(paths, err) == 0 && prepare(broker, channel, &lease, err) == 0 &&
        put_paths(broker, channel, paths, takes_all, entry, err) == 0)
        return 0;
    lease_roll_back(&lease);
    return -1;
}

static int commit_tree(const struct broker *broker, struct entry *entry, const struct digest *tree,
                       struct skipped *skipped, struct error *err)
{
    OWNED_TREE top = {0};
    OWNED_BUFFER names = {0};
    OWNED_BUFFER trees = {0};
    if (tree_load(broker->store, tree, &top, err) < 0)
        return -1;
    for (size_t i = 0; i < top.count; i++)
        buffer_append_item(&names, top.entries[i].name);
    buffer_append(&trees, tree, sizeof *tree);
    return commit_put(broker, entry, &trees, &names, &(struct scan){.skipped = skipped}, err);
}

int edit_put_uploaded(const struct broker *broker, const char *channel,
                      const struct uploaded *uploaded, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    OWNED_FD lock = -1;
    OWNED_SKIPPED skipped = {0};
    struct digest tree;
    if (prepare(broker, channel, &lease, err) == 0 &&
        (!uploaded->tar || upload_skipped_read(uploaded->tar, &skipped, err) == 0) &&
        uploaded_store(broker->store, uploaded, &tree, err) == 0 &&
        begin_put(broker, channel, entry, &lock, err) == 0 &&
        uploaded_keep_executables(broker->store, uploaded, &entry->parent_state, &tree, err) == 0 &&
        commit_tree(broker, entry, &tree, &skipped, err) == 0)
        return 0;
    lease_roll_back(&lease);
    return -1;
}

int edit_put_before(const struct broker *broker, const struct digest *tree, struct entry *run,
                    struct error *err)
{
    struct broker without_reserved_id = *broker;
    without_reserved_id.reserved_id = NULL;
    OWNED_ENTRY put = {
        .previous = run->previous, .parent = run->parent, .parent_state = run->parent_state};
    entry_start(&put, ENTRY_PUT, run->origin);
    state_tree_inherit(&put, run);
    memcpy(put.channel, run->channel, sizeof put.channel);
    if (commit_tree(&without_reserved_id, &put, tree, NULL, err) < 0)
        return -1;
    run->parent = put.self;
    run->parent_state = put.state;
    return 0;
}

static int point_channel(const struct broker *broker, enum entry_kind kind, const char *channel,
                         const char *ref, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    OWNED_FD lock = -1;
    OWNED_ENTRY from = {0};
    struct placement place = {.channel = channel,
                              .rule = kind == ENTRY_FORK ? CHANNEL_MUST_BE_NEW : CHANNEL_MUST_EXIST,
                              .from = &from};
    if (prepare(broker, channel, &lease, err) < 0 || ref_resolve(broker, ref, &from, err) < 0 ||
        channel_begin(broker, kind, &place, entry, &lock, err) < 0)
        return -1;
    entry->request = seal_request(broker, entry);
    entry->advanced = true;
    return commit(broker, entry, &from.state, &(struct scan){0}, err);
}

int edit_fork(const struct broker *broker, const char *ref, const char *channel,
              struct entry *entry, struct error *err)
{
    return point_channel(broker, ENTRY_FORK, channel, ref, entry, err);
}

int edit_reset(const struct broker *broker, const char *channel, const char *ref,
               struct entry *entry, struct error *err)
{
    return point_channel(broker, ENTRY_RESET, channel, ref, entry, err);
}
