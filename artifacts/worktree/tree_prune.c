#include "artifacts/worktree/tree_prune.h"

#include "artifacts/git/tree_ignore.h"
#include "artifacts/worktree/put_filter.h"

struct pruner {
    const struct tree_prune *job;
    struct tree_ignore ignore[2]; /* by the copy's rules, and by the tree's own */
    struct digest_set skipped;
    struct buffer path;
    size_t folder_size; /* This much of the path names the folder that is being pruned. */
};

static void pruner_free(struct pruner *pruner)
{
    for (size_t i = 0; i < COUNT_OF(pruner->ignore); i++)
        tree_ignore_free(&pruner->ignore[i]);
    digest_set_free(&pruner->skipped);
    buffer_free(&pruner->path);
}

/* Returns 1 if the current path is to stay although the copy lacks it. */
static int is_spared(struct pruner *pruner, bool is_folder, struct error *err)
{
    const struct tree_prune *job = pruner->job;
    const char *path = pruner->path.data;
    struct digest key = digest_of_text(path);
    if (digest_set_has(&pruner->skipped, &key))
        return 1;
    for (size_t i = 0; job->spares_ignored && i < COUNT_OF(pruner->ignore); i++) {
        size_t size;
        if (tree_ignore_check(&pruner->ignore[i], path, is_folder, &size, err) < 0)
            return -1;
        /* The user has asked for the folder by name, even if it is itself ignored. */
        if (size > pruner->folder_size)
            return 1;
    }
    size_t start = job->prefix_size + (job->prefix_size > 0);
    return put_filter_excludes(job->excluded, path + start,
                               pruner->folder_size > start ? pruner->folder_size - start : 0,
                               is_folder, err);
}

static int prune_node(struct pruner *pruner, const struct digest *old, const struct digest *fresh,
                      bool is_inside, struct digest *pruned, struct error *err);

/* Returns 1 if the entry stays, which may be with a new digest. `fresh` is the copy's entry or
 * NULL. */
static int prune_entry(struct pruner *pruner, struct tree_entry *entry,
                       const struct tree_entry *fresh, bool is_inside, struct error *err)
{
    bool is_folder = entry->type == NODE_FOLDER;
    struct digest old = entry->digest;
    if (fresh && is_folder == (fresh->type == NODE_FOLDER))
        return is_folder &&
                       prune_node(pruner, &old, &fresh->digest, is_inside, &entry->digest, err) < 0
                   ? -1
                   : 1;
    int spared = is_inside ? is_spared(pruner, is_folder, err) : 1;
    if (spared != 0)
        return spared;
    size_t mark = pruner->job->removed->size;
    if (is_folder && prune_node(pruner, &old, NULL, true, &entry->digest, err) < 0)
        return -1;
    if (is_folder && !tree_is_empty(&entry->digest))
        return !fresh ? 1
                      : error_set(
                            err, ERROR_CONFLICT,
                            "%s cannot be replaced, since --delete spares the ignored or excluded "
                            "files in that folder; remove the folder with a run first",
                            pruner->path.data);
    buffer_truncate(pruner->job->removed, mark);
    buffer_append_item(pruner->job->removed, pruner->path.data);
    return 0;
}

/* `is_inside` says whether this folder is beneath one that is being pruned. */
static int prune_node(struct pruner *pruner, const struct digest *old, const struct digest *fresh,
                      bool is_inside, struct digest *pruned, struct error *err)
{
    struct store *store = pruner->job->store;
    *pruned = *old;
    if (fresh && digest_equal(old, fresh))
        return 0;
    if (!is_inside && buffer_has_item(pruner->job->folders, buffer_text(&pruner->path))) {
        is_inside = true;
        pruner->folder_size = pruner->path.size;
    }
    OWNED_TREE before = {0};
    OWNED_TREE copy = {0};
    OWNED_BUFFER node = {0};
    if (tree_load(store, old, &before, err) < 0 ||
        (fresh && tree_load(store, fresh, &copy, err) < 0))
        return -1;
    tree_start(&node);
    for (size_t i = 0; i < before.count; i++) {
        struct tree_entry entry = before.entries[i];
        size_t mark = buffer_push_name(&pruner->path, entry.name);
        int stays =
            buffer_check(&pruner->path, err)
                ?: prune_entry(pruner, &entry, tree_find(&copy, entry.name), is_inside, err);
        if (stays < 0)
            return -1;
        buffer_truncate(&pruner->path, mark);
        if (stays)
            tree_add(&node, &entry);
    }
    return tree_save(store, &node, pruned, err);
}

int tree_prune(const struct tree_prune *job, const struct digest *tree, struct digest *pruned,
               struct error *err)
{
    OWNED(pruner_free)
    struct pruner pruner = {
        .job = job,
        .ignore = {{.store = job->store, .root = job->copy, .reads_excludes = true},
                   {.store = job->store, .root = *tree, .reads_excludes = true}}};
    for (const char *path = NULL, *reason = NULL; skipped_next(job->skipped, &path, &reason);) {
        struct digest key = digest_of_text(path);
        if (digest_set_add(&pruner.skipped, &key, err) < 0)
            return -1;
    }
    return prune_node(&pruner, tree, &job->copy, false, pruned, err) < 0
               ? -1
               : buffer_check(job->removed, err);
}
