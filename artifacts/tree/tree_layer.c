#include "artifacts/tree/tree_layer.h"

#include <stdio.h>
#include <string.h>

#include "base/os/dir.h"

bool tree_layer_is_mark(const char *name)
{
    return strncmp(name, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0;
}

/* Saves a node with the entries of `list`, which may be in any order. */
static int save_unsorted(struct store *store, struct buffer *list, struct digest *digest,
                         struct error *err)
{
    struct tree all = {.entries = (struct tree_entry *)list->data,
                       .count = list->size / sizeof *all.entries};
    if (buffer_check(list, err) < 0)
        return -1;
    buffer_sort(list, sizeof *all.entries, tree_compare_entries);
    return tree_save_with(store, &(struct tree){0}, &all, digest, err);
}

int tree_layer_save_marked(struct store *store, const struct tree *node, const struct buffer *names,
                           struct digest *digest, struct error *err)
{
    OWNED_BUFFER list = {0};
    struct object empty;
    if (buffer_check(names, err) < 0 || object_put(store, "", 0, &empty, err) < 0)
        return -1;
    for (size_t i = 0; i < node->count; i++)
        buffer_append(&list, &node->entries[i], sizeof *node->entries);
    for (const char *name = NULL; (name = buffer_next_item(names, name));) {
        struct tree_entry mark = {
            .name = name, .type = NODE_FILE, .mode = 0644, .digest = empty.digest};
        if (!tree_find(node, name))
            buffer_append(&list, &mark, sizeof mark);
    }
    return save_unsorted(store, &list, digest, err);
}

static bool is_folder(const struct tree_entry *entry)
{
    return entry && entry->type == NODE_FOLDER;
}

static bool is_empty_folder(const struct tree_entry *entry)
{
    return is_folder(entry) && tree_is_empty(&entry->digest);
}

bool tree_layer_deletes(const struct tree *node, const char *name)
{
    char whiteout[sizeof WHITEOUT_PREFIX + NAME_MAX];
    snprintf(whiteout, sizeof whiteout, WHITEOUT_PREFIX "%s", name);
    return tree_find(node, whiteout);
}

int tree_layer_find(struct store *store, const struct digest *lower, const struct digest *layer,
                    const char *path, struct tree_item *item, struct error *err)
{
    OWNED_TREE below = {0};
    OWNED_TREE above = {0};
    if ((lower && tree_load(store, lower, &below, err) < 0) ||
        (layer && tree_load(store, layer, &above, err) < 0))
        return -1;
    char name[NAME_MAX + 1];
    size_t size = strcspn(path, "/");
    snprintf(name, sizeof name, "%.*s", (int)size, path);
    bool hidden = tree_find(&above, WHITEOUT_OPAQUE) || tree_layer_deletes(&above, name);
    const struct tree_entry *old = hidden ? NULL : tree_find(&below, name);
    const struct tree_entry *changed = tree_find(&above, name);
    const struct tree_entry *shown = changed ?: old;
    if (shown && !path[size]) {
        tree_item_set(item, shown);
        return 1;
    }
    if (!is_folder(shown))
        return 0;
    return tree_layer_find(store, is_folder(old) ? &old->digest : NULL,
                           changed ? &changed->digest : NULL, path + size + 1, item, err);
}

int tree_layer_load_folder(struct store *store, const struct digest *tree, const char *path,
                           struct tree *folder, struct error *err)
{
    struct tree_item item;
    int found = tree_layer_find(store, tree, NULL, path, &item, err);
    if (found <= 0 || item.entry.type != NODE_FOLDER)
        return found < 0 ? -1 : 0;
    return tree_load(store, &item.entry.digest, folder, err);
}

/* Returns whether `name` is the first name of `path`. An empty path takes every name. */
static bool is_on_path(const char *name, const char *path)
{
    size_t size = strcspn(path, "/");
    return !path[0] || (strncmp(name, path, size) == 0 && !name[size]);
}

static int apply_to_folder(struct store *store, const struct digest *layer, const char *path,
                           const struct digest *lower, struct digest *result, unsigned depth,
                           struct error *err)
{
    OWNED_TREE above = {0};
    OWNED_TREE below = {0};
    OWNED_BUFFER list = {0};
    if (depth > DIR_MAX_DEPTH)
        return dir_too_large(err);
    if (tree_load(store, layer, &above, err) < 0 ||
        (lower && !tree_find(&above, WHITEOUT_OPAQUE) && tree_load(store, lower, &below, err) < 0))
        return -1;
    for (const struct tree_entry *old = below.entries; old < below.entries + below.count; old++)
        if (!is_on_path(old->name, path) ||
            !(tree_find(&above, old->name) || tree_layer_deletes(&above, old->name)))
            buffer_append(&list, old, sizeof *old);
    const char *rest = strchr(path, '/') ? strchr(path, '/') + 1 : "";
    for (size_t i = 0; i < above.count; i++) {
        struct tree_entry entry = above.entries[i];
        const struct tree_entry *old = tree_find(&below, entry.name);
        if (tree_layer_is_mark(entry.name) || !is_on_path(entry.name, path))
            continue;
        if (is_folder(&entry) && apply_to_folder(store, &above.entries[i].digest, rest,
                                                 is_folder(old) ? &old->digest : NULL,
                                                 &entry.digest, depth + 1, err) < 0)
            return -1;
        buffer_append(&list, &entry, sizeof entry);
    }
    return save_unsorted(store, &list, result, err);
}

int tree_layer_apply(struct store *store, const struct digest *layer, const char *path,
                     struct digest *tree, struct error *err)
{
    return apply_to_folder(store, layer, path, tree, tree, 0, err);
}

static int make_opaque(struct store *store, struct digest *folder, struct error *err)
{
    OWNED_TREE node = {0};
    OWNED_BUFFER marks = {0};
    buffer_append_item(&marks, WHITEOUT_OPAQUE);
    if (tree_load(store, folder, &node, err) < 0)
        return -1;
    return tree_layer_save_marked(store, &node, &marks, folder, err);
}

static int add_to_folder(const struct tree_addition *addition, const struct digest *entries,
                         struct digest *folder, struct error *err);

/* Changes `entry` from the addition's entry to the entry that `node` gets. Returns 1, or 0 if the
 * node gets none. */
static int merge_entry(const struct tree_addition *addition, const struct tree *node,
                       struct tree_entry *entry, struct error *err)
{
    const struct tree_entry added = *entry;
    const struct tree_entry *own = tree_find(node, added.name);
    bool deleted = tree_layer_deletes(node, added.name);
    bool holds_entries = is_folder(&added) && !is_empty_folder(&added);
    if (holds_entries && is_folder(own)) {
        *entry = *own;
        return add_to_folder(addition, &added.digest, &entry->digest, err) < 0 ? -1 : 1;
    }
    if (!addition->is_forced) {
        *entry = own ? *own : added;
        return own || !deleted;
    }
    return holds_entries && deleted && make_opaque(addition->store, &entry->digest, err) < 0 ? -1
                                                                                             : 1;
}

static int add_to_folder(const struct tree_addition *addition, const struct digest *entries,
                         struct digest *folder, struct error *err)
{
    OWNED_TREE node = {0};
    OWNED_TREE added = {0};
    OWNED_BUFFER list = {0};
    if (tree_load(addition->store, folder, &node, err) < 0 ||
        tree_load(addition->store, entries, &added, err) < 0)
        return -1;
    if (!addition->is_forced && tree_find(&node, WHITEOUT_OPAQUE))
        return 0;
    for (size_t i = 0; i < node.count; i++) {
        const char *name = node.entries[i].name;
        if (addition->is_forced && tree_layer_is_mark(name))
            name += strlen(WHITEOUT_PREFIX);
        if (!tree_find(&added, name))
            buffer_append(&list, &node.entries[i], sizeof *node.entries);
    }
    for (size_t i = 0; i < added.count; i++) {
        struct tree_entry entry = added.entries[i];
        int kept = merge_entry(addition, &node, &entry, err);
        if (kept < 0)
            return -1;
        if (kept)
            buffer_append(&list, &entry, sizeof entry);
    }
    return save_unsorted(addition->store, &list, folder, err);
}

int tree_layer_add(const struct tree_addition *addition, struct digest *tree, struct error *err)
{
    return add_to_folder(addition, &addition->entries, tree, err);
}

struct removal {
    const struct tree_addition *addition;
    struct buffer path;
};

static int take_from_folder(struct removal *removal, const struct digest *entries,
                            struct digest *folder, struct error *err);

/* Returns 1 if the entry stays, in which case a folder's digest may have changed, and otherwise
 * 0. */
static int take_from_entry(struct removal *removal, const struct tree_entry *added,
                           struct tree_entry *entry, struct error *err)
{
    const struct tree_addition *addition = removal->addition;
    if (tree_entry_is_same(entry, added))
        return 0;
    if (is_folder(entry) && is_folder(added) && !is_empty_folder(added)) {
        if (take_from_folder(removal, &added->digest, &entry->digest, err) < 0)
            return -1;
        return !is_empty_folder(entry) || entry->mode != added->mode;
    }
    if (addition->is_forced && addition->discarded)
        skipped_add(addition->discarded, buffer_text(&removal->path), SKIPPED_RESERVED);
    return !addition->is_forced;
}

static int take_from_folder(struct removal *removal, const struct digest *entries,
                            struct digest *folder, struct error *err)
{
    struct store *store = removal->addition->store;
    bool is_forced = removal->addition->is_forced;
    OWNED_TREE node = {0};
    OWNED_TREE added = {0};
    OWNED_BUFFER rest = {0};
    if (tree_load(store, folder, &node, err) < 0 || tree_load(store, entries, &added, err) < 0)
        return -1;
    if (!is_forced && tree_find(&node, WHITEOUT_OPAQUE))
        return 0;
    tree_start(&rest);
    for (size_t i = 0; i < node.count; i++) {
        struct tree_entry entry = node.entries[i];
        bool is_mark = is_forced && tree_layer_is_mark(entry.name);
        const struct tree_entry *match =
            tree_find(&added, entry.name + (is_mark ? strlen(WHITEOUT_PREFIX) : 0));
        int stays = 1;
        if (match && is_mark) {
            stays = is_folder(match) && !is_empty_folder(match);
        } else if (match) {
            size_t mark = buffer_push_name(&removal->path, entry.name);
            stays = take_from_entry(removal, match, &entry, err);
            buffer_truncate(&removal->path, mark);
        }
        if (stays < 0)
            return -1;
        if (stays)
            tree_add(&rest, &entry);
    }
    return tree_save(store, &rest, folder, err);
}

int tree_layer_take_out(const struct tree_addition *addition, struct digest *tree,
                        struct error *err)
{
    struct removal removal = {.addition = addition};
    int result = take_from_folder(&removal, &addition->entries, tree, err);
    buffer_free(&removal.path);
    return result;
}
