#include "broker/channel/put.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/store/content.h"
#include "artifacts/tree/tree_overlay.h"
#include "artifacts/worktree/put_filter.h"
#include "artifacts/worktree/scan.h"
#include "artifacts/worktree/tree_prune.h"
#include "broker/channel/channel.h"
#include "broker/channel/channel_edit.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/channel/upload_skipped.h"
#include "broker/core/session_message.h"

/* Holds what a put has gathered. Its paths are relative to the top of the state. */
struct put {
    const struct broker *broker;
    const struct put_options *options;
    struct buffer to;
    struct gitignore excluded;
    struct buffer trees; /* These digests are laid over the parent's state, in order. */
    struct buffer names;
    struct skipped skipped;
    struct buffer removed;
    struct speculative_tar *speculative_tar; /* or NULL */
};

#define OWNED_PUT OWNED(put_free) struct put

static void put_free(struct put *put)
{
    buffer_free(&put->to);
    gitignore_free(&put->excluded);
    buffer_free(&put->trees);
    buffer_free(&put->names);
    skipped_free(&put->skipped);
    buffer_free(&put->removed);
}

static int read_options(struct put *put, struct error *err)
{
    const struct put_options *options = put->options;
    const char *to = options->to ?: "";
    if (to[0] == '/' && !dir_contains("/outbox", to))
        return error_set(err, ERROR_INVALID,
                         "--to takes a folder of the outbox, such as src or data/raw");
    if (ref_normalize_path(to, &put->to, err) < 0)
        return error_wrap(err, "--to");
    size_t depth = 0;
    for (const char *name = buffer_text(&put->to); *name; name += strspn(name, "/")) {
        size_t size = strcspn(name, "/");
        if (size > NAME_MAX || ++depth >= DIR_MAX_DEPTH)
            return error_set(err, ERROR_INVALID,
                             "--to has too long a name, or too many; shorten it");
        name += size;
    }
    if (labels_check(options->labels, err) < 0)
        return -1;
    return put_filter_read_excluded(options->excluded, &put->excluded, err);
}

int put_check_options(const struct put_options *options, struct error *err)
{
    OWNED_PUT put = {.options = options};
    return read_options(&put, err);
}

void put_name_of_copy(const char *path, char name[static NAME_MAX + 1])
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

static int save_only_entry(struct store *store, const struct tree_entry *entry, struct digest *tree,
                           struct error *err)
{
    OWNED_BUFFER node = {0};
    tree_start(&node);
    tree_add(&node, entry);
    return tree_save(store, &node, tree, err);
}

/* Appends to a list the path that a name has once it is in the put's folder. */
static void append_path(const struct put *put, const char *name, struct buffer *list)
{
    bool is_top = !name[0] || strcmp(name, ".") == 0;
    buffer_printf(list, "%s%s", buffer_text(&put->to), put->to.size > 0 && !is_top ? "/" : "");
    buffer_append_item(list, is_top && put->to.size > 0 ? "" : name);
}

/* Adds a tree whose entries are to be in the put's folder. */
static int add_tree(struct put *put, struct digest tree, struct error *err)
{
    OWNED_MEMORY char *path = strdup(buffer_text(&put->to));
    if (!path)
        return error_memory(err);
    while (path[0]) {
        char *slash = strrchr(path, '/');
        struct tree_entry folder = {
            .name = slash ? slash + 1 : path, .type = NODE_FOLDER, .mode = 0755, .digest = tree};
        if (save_only_entry(put->broker->store, &folder, &tree, err) < 0)
            return -1;
        *(slash ?: path) = '\0';
    }
    buffer_append(&put->trees, &tree, sizeof tree);
    return buffer_check(&put->trees, err);
}

/* Takes over a list whose paths are relative to the put's folder. */
static int add_skipped(struct put *put, const struct skipped *skipped, struct error *err)
{
    for (const char *name = NULL, *reason = NULL; skipped_next(skipped, &name, &reason);) {
        OWNED_BUFFER path = {0};
        append_path(put, name, &path);
        if (buffer_check(&path, err) < 0)
            return -1;
        skipped_add(&put->skipped, path.data, reason);
    }
    put->skipped.count = skipped->count;
    return buffer_check(&skipped->items, err);
}

/* `names` lists the folders to delete from, relative to the put's folder. */
static int delete_missing(struct put *put, const struct buffer *names, struct timespec now,
                          struct digest *base, struct error *err)
{
    struct store *store = put->broker->store;
    OWNED_BUFFER folders = {0};
    struct digest empty;
    struct digest whole = *base;
    struct tree_prune job = {.store = store,
                             .folders = &folders,
                             .prefix_size = put->to.size,
                             .excluded = &put->excluded,
                             .skipped = &put->skipped,
                             .spares_ignored = !put->options->takes_all,
                             .removed = &put->removed};
    for (const char *name = NULL; (name = buffer_next_item(names, name));)
        append_path(put, strcmp(name, ".") == 0 ? "" : name, &folders);
    if (buffer_check(&folders, err) < 0 || tree_save_empty(store, &empty, err) < 0 ||
        tree_overlay(store, &empty, (const struct digest *)put->trees.data,
                     put->trees.size / sizeof empty, now, &job.copy, err) < 0)
        return -1;
    return tree_prune(&job, &whole, base, err);
}

/* The files reach a session before the put is committed. If the commit then fails, the session's
 * next seal stores them, whereas in the other order that seal could undo the put. */
static int copy_to_session(const struct put *put, const struct entry *entry,
                           const struct digest *state, struct error *err)
{
    const struct broker *broker = put->broker;
    OWNED_LIVE_SESSION session = {0};
    if (!entry->advanced || !session_registry_has(broker, entry->channel))
        return 0;
    if (session_registry_find(broker, entry->channel, NULL, &session, err) < 0 ||
        content_flush(broker->store, err) < 0)
        return -1;
    json_t *message = json_pack(
        "{ss so so so}", "op", "put", "trees", session_message_bytes(&put->trees), "removed",
        session_message_bytes(&put->removed), "state", value_from_digest(state));
    const struct tree_entry *expected = put->options->expected;
    if (expected)
        value_set(&message, "expected",
                  json_pack("{so so sI si}", "path", value_from_bytes(expected->name), "digest",
                            value_from_digest(&expected->digest), "size",
                            (json_int_t)expected->size, "mode", (int)expected->mode));
    return session_message_call(broker, &session, message, err);
}

static int check_expected(const struct put *put, const struct digest *state, struct error *err)
{
    const struct tree_entry *expected = put->options->expected;
    struct tree_item item;
    if (!expected)
        return 0;
    bool found = tree_lookup(put->broker->store, state, expected->name, &item, err) == 0;
    if (!found && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (found && tree_entry_is_same(&item.entry, expected))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "another writer has just changed %s, so nothing was written; read it again",
                     expected->name);
}

/* `deletes_within` is as for delete_missing, and is used only if the put deletes. */
static int commit(struct put *put, const struct buffer *deletes_within, struct entry *entry,
                  struct error *err)
{
    const struct broker *broker = put->broker;
    struct timespec now;
    struct digest base = entry->parent_state;
    struct digest state;
    clock_gettime(CLOCK_REALTIME, &now);
    entry->request = seal_request(broker, entry);
    labels_sign(put->options->labels, &entry->request);
    if (put->options->deletes)
        value_set(&entry->request, "delete", json_true());
    if (buffer_check(&put->names, err) < 0 || check_expected(put, &base, err) < 0 ||
        (put->options->deletes && delete_missing(put, deletes_within, now, &base, err) < 0) ||
        tree_overlay(broker->store, &base, (const struct digest *)put->trees.data,
                     put->trees.size / sizeof state, now, &state, err) < 0 ||
        seal_add_list(broker, entry, "names", value_from_items(&put->names), err) < 0 ||
        copy_to_session(put, entry, &state, err) < 0)
        return -1;
    return channel_edit_commit(broker, entry, &state, &put->skipped, put->speculative_tar, err);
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
        put_name_of_copy(path, name);
        if (strcmp(name, last) < 0 || (name[0] ? tree_find(&top, name) != NULL : top.count > 0))
            return false;
        memcpy(last, name, sizeof last);
    }
    return true;
}

/* Stores one path as a tree that holds only the copy of that path, and lists the copy's name. */
static int store_one_path(struct put *put, struct scan *scan, const char *path,
                          struct buffer *names, struct error *err)
{
    char name[NAME_MAX + 1];
    struct tree_item item;
    put_name_of_copy(path, name);
    int taken = scan_host_path(scan, path, name, &item, err);
    if (taken <= 0)
        return taken;
    buffer_append_item(names, name);
    append_path(put, name[0] ? name : ".", &put->names);
    struct digest tree = item.entry.digest;
    if (name[0] && save_only_entry(scan->store, &item.entry, &tree, err) < 0)
        return -1;
    return add_tree(put, tree, err);
}

static int store_paths(struct put *put, const char *channel, const struct buffer *paths,
                       struct entry *entry, struct error *err)
{
    const struct broker *broker = put->broker;
    broker_phase(broker, "storing");
    OWNED_SKIPPED skipped = {0};
    OWNED_BUFFER names = {0};
    OWNED_SPECULATIVE_TAR speculative_tar;
    speculative_tar_start(&speculative_tar, broker->store);
    put->speculative_tar =
        put->to.size == 0 && paths_seem_new(broker, channel, paths) ? &speculative_tar : NULL;
    struct scan scan = {.store = broker->store,
                        .skipped = &skipped,
                        .excluded = &put->excluded,
                        .takes_all = put->options->takes_all,
                        .speculative_tar = put->speculative_tar};
    OWNED_FD lock = -1;
    int result = 0;
    for (const char *path = NULL; result == 0 && (path = buffer_next_item(paths, path));)
        result = store_one_path(put, &scan, path, &names, err);
    if (result == 0 && put->trees.size == 0)
        result = put_refuse_all_excluded(err);
    if (result == 0 &&
        (buffer_check(&names, err) < 0 || add_skipped(put, &skipped, err) < 0 ||
         begin_put(broker, channel, entry, &lock, err) < 0 || commit(put, &names, entry, err) < 0))
        result = -1;
    put->speculative_tar = NULL;
    return result;
}

int put_refuse_all_excluded(struct error *err)
{
    return error_set(err, ERROR_INVALID, "--exclude leaves nothing to put; change the pattern");
}

int put_paths(const struct broker *broker, const char *channel, const struct buffer *paths,
              const struct put_options *options, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    OWNED_PUT put = {.broker = broker, .options = options};
    if (buffer_check(paths, err) == 0 && read_options(&put, err) == 0 &&
        channel_edit_prepare(broker, channel, &lease, err) == 0 &&
        store_paths(&put, channel, paths, entry, err) == 0)
        return 0;
    lease_roll_back(&lease);
    return -1;
}

static int commit_tree(struct put *put, const struct digest *tree, struct entry *entry,
                       struct error *err)
{
    OWNED_TREE top = {0};
    OWNED_BUFFER whole = {0};
    const struct buffer *within = put->options->deletes_within;
    buffer_append_item(&whole, "");
    if (tree_load(put->broker->store, tree, &top, err) < 0 || add_tree(put, *tree, err) < 0)
        return -1;
    for (size_t i = 0; i < top.count; i++)
        append_path(put, top.entries[i].name, &put->names);
    return buffer_check(&whole, err)
               ?: commit(put, within && within->size > 0 ? within : &whole, entry, err);
}

int put_uploaded(const struct broker *broker, const char *channel, const struct uploaded *uploaded,
                 const struct put_options *options, struct entry *entry, struct error *err)
{
    OWNED_LEASE lease = {0};
    OWNED_FD lock = -1;
    OWNED_SKIPPED skipped = {0};
    OWNED_PUT put = {.broker = broker, .options = options};
    struct digest tree;
    if (read_options(&put, err) == 0 && channel_edit_prepare(broker, channel, &lease, err) == 0 &&
        (!uploaded->tar || upload_skipped_read(uploaded->tar, &skipped, err) == 0) &&
        add_skipped(&put, &skipped, err) == 0 &&
        uploaded_store(broker->store, uploaded, &tree, err) == 0 &&
        begin_put(broker, channel, entry, &lock, err) == 0 &&
        uploaded_keep_modes(broker->store, uploaded, &entry->parent_state, &tree, err) == 0 &&
        commit_tree(&put, &tree, entry, err) == 0)
        return 0;
    lease_roll_back(&lease);
    return -1;
}

int put_before_run(const struct broker *broker, const struct digest *tree, struct entry *run,
                   struct error *err)
{
    struct broker without_reserved_id = *broker;
    without_reserved_id.reserved_id = NULL;
    OWNED_PUT put = {.broker = &without_reserved_id, .options = &(struct put_options){0}};
    OWNED_ENTRY entry = {
        .previous = run->previous, .parent = run->parent, .parent_state = run->parent_state};
    entry_start(&entry, ENTRY_PUT, run->origin);
    state_tree_inherit(&entry, run);
    memcpy(entry.channel, run->channel, sizeof entry.channel);
    if (commit_tree(&put, tree, &entry, err) < 0)
        return -1;
    run->parent = entry.self;
    run->parent_state = entry.state;
    return 0;
}
