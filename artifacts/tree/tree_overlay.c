#include "artifacts/tree/tree_overlay.h"

#include <string.h>

#include "base/os/dir.h"

struct merge {
    struct store *store;
    const struct timespec *now; /* NULL among the new trees, where the later entry wins whole */
    struct buffer path;
};

static int merge_folders(struct merge *merge, const struct digest *base, const struct digest *over,
                         struct digest *merged, struct error *err);

static int merge_entry(struct merge *merge, const struct tree_entry *old,
                       const struct tree_entry *fresh, struct tree_entry *merged, struct error *err)
{
    if ((old->type == NODE_FOLDER) != (fresh->type == NODE_FOLDER))
        return error_set(
            err, ERROR_CONFLICT, "%s is a %s, and a %s cannot replace it; remove it first",
            buffer_text(&merge->path), tree_type_name(old->type), tree_type_name(fresh->type));
    if (old->type == NODE_FOLDER) {
        *merged = merge->now ? *old : *fresh;
        return merge_folders(merge, &old->digest, &fresh->digest, &merged->digest, err);
    }
    *merged = *fresh;
    bool same = old->type == NODE_FILE && digest_equal(&old->digest, &fresh->digest);
    if (merge->now)
        merged->mtime = same ? old->mtime : *merge->now;
    return 0;
}

static int merge_folders(struct merge *merge, const struct digest *base, const struct digest *over,
                         struct digest *merged, struct error *err)
{
    OWNED_TREE old = {0};
    OWNED_TREE fresh = {0};
    if (tree_load(merge->store, base, &old, err) < 0 ||
        tree_load(merge->store, over, &fresh, err) < 0)
        return -1;

    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (size_t i = 0, j = 0; i < old.count || j < fresh.count;) {
        int order = tree_compare_at(&old, i, &fresh, j);
        if (order != 0) {
            tree_add(&node, order < 0 ? &old.entries[i++] : &fresh.entries[j++]);
            continue;
        }
        struct tree_entry entry;
        size_t mark = buffer_push_name(&merge->path, old.entries[i].name);
        if (merge_entry(merge, &old.entries[i++], &fresh.entries[j++], &entry, err) < 0)
            return -1;
        buffer_truncate(&merge->path, mark);
        tree_add(&node, &entry);
    }
    return tree_save(merge->store, &node, merged, err);
}

/* Here the bytes of `sum` are those of link targets alone. */
static int check_limits(struct store *store, const struct digest *node, struct dir_usage *sum,
                        struct error *err)
{
    OWNED_TREE tree = {0};
    if (tree_load(store, node, &tree, err) < 0)
        return -1;
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_entry *entry = &tree.entries[i];
        sum->bytes += entry->type == NODE_LINK ? strlen(entry->target) : 0;
        if (++sum->entries > DIR_MAX_ENTRIES || sum->bytes > DIR_MAX_LINK_BYTES)
            return dir_too_large(err);
        if (entry->type == NODE_FOLDER && check_limits(store, &entry->digest, sum, err) < 0)
            return -1;
    }
    return 0;
}

/* By halves, so that a put of n paths does not rewrite its top folder n times. */
static int merge_all(struct merge *merge, const struct digest *trees, size_t count,
                     struct digest *merged, struct error *err)
{
    if (count == 1) {
        *merged = *trees;
        return 0;
    }
    struct digest first;
    struct digest second;
    if (merge_all(merge, trees, count / 2, &first, err) < 0 ||
        merge_all(merge, trees + count / 2, count - count / 2, &second, err) < 0)
        return -1;
    return merge_folders(merge, &first, &second, merged, err);
}

int tree_overlay(struct store *store, const struct digest *base, const struct digest *over,
                 size_t count, struct timespec now, struct digest *merged, struct error *err)
{
    if (count == 0)
        return error_set(err, ERROR_INVALID, "there is nothing to put; name a file or folder");
    struct merge merge = {.store = store};
    struct digest all;

    bool done = merge_all(&merge, over, count, &all, err) == 0;
    merge.now = &now;
    done = done && merge_folders(&merge, base, &all, merged, err) == 0;
    buffer_free(&merge.path);
    return done ? check_limits(store, merged, &(struct dir_usage){0}, err) : -1;
}
