#include "artifacts/tree/tree_overlay.h"

#include <string.h>

#include "base/os/dir.h"

struct overlay {
    struct store *store;
    /* This is NULL while the new trees are merged with each other, where the later entry wins
     * whole. */
    const struct timespec *now;
    struct buffer path;
};

static int merge_folders(struct overlay *merge, const struct digest *base,
                         const struct digest *over, struct digest *merged, struct error *err);

static int merge_entry(struct overlay *merge, const struct tree_entry *old,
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

static int merge_folders(struct overlay *merge, const struct digest *base,
                         const struct digest *over, struct digest *merged, struct error *err)
{
    OWNED_TREE old = {0};
    OWNED_TREE fresh = {0};
    if (tree_load(merge->store, base, &old, err) < 0 ||
        tree_load(merge->store, over, &fresh, err) < 0)
        return -1;

    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (size_t i = 0, j = 0; i < old.count || j < fresh.count;) {
        int comparison = tree_compare_at(&old, i, &fresh, j);
        if (comparison != 0) {
            tree_add(&node, comparison < 0 ? &old.entries[i++] : &fresh.entries[j++]);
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

/* Only link targets are counted in the usage's bytes. The root, which has no name, is no entry. */
static int count_entry(void *context, const struct tree_entry *entry, struct error *err)
{
    struct dir_usage *sum = context;
    sum->entries += entry->name[0] != '\0';
    sum->bytes += entry->type == NODE_LINK ? strlen(entry->target) : 0;
    return sum->entries > DIR_MAX_ENTRIES || sum->bytes > DIR_MAX_LINK_BYTES ? dir_too_large(err)
                                                                             : 0;
}

/* Merges by halves, so that a put of n paths does not rewrite its top folder n times. */
static int merge_all(struct overlay *merge, const struct digest *trees, size_t count,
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
    struct overlay merge = {.store = store};
    struct digest all;

    bool done = merge_all(&merge, over, count, &all, err) == 0;
    merge.now = &now;
    done = done && merge_folders(&merge, base, &all, merged, err) == 0;
    buffer_free(&merge.path);
    return done ? tree_check_limits(store, merged, err) : -1;
}

int tree_check_limits(struct store *store, const struct digest *root, struct error *err)
{
    struct tree_walk limits = {
        .store = store, .visit = count_entry, .context = &(struct dir_usage){0}};
    return tree_walk(&limits, NULL, root, err);
}
