/* Turns the whiteouts and opaque folders of a stored layer into those of an overlay file system,
 * during a checkout. */
#include <string.h>

#include "artifacts/tree/tree_layer.h"
#include "artifacts/worktree/checkout_private.h"
#include "base/os/overlay.h"

/* No seal makes such a layer, but a bundle may hold one. */
static int refuse_mark(const struct checkout_walk *walk, const char *name, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "%s/%s is not a whiteout that a seal can have written",
                     buffer_text(&walk->path), name);
}

/* A seal writes each mark as an empty file with no time. */
static bool is_mark_entry(const struct checkout_walk *walk, const struct tree_entry *entry)
{
    return tree_layer_is_mark(entry->name) &&
           (!walk->job->allows_mark_names ||
            (entry->type == NODE_FILE && entry->size == 0 && entry->mtime.tv_sec == 0));
}

int checkout_read_marks(const struct checkout_walk *walk, int dir, const struct tree *node,
                        struct tree *on_disk, struct error *err)
{
    on_disk->entries = calloc(node->count + 1, sizeof *on_disk->entries);
    if (!on_disk->entries)
        return error_memory(err);
    for (size_t i = 0; i < node->count; i++) {
        struct tree_entry entry = node->entries[i];
        bool is_mark = is_mark_entry(walk, &entry);
        if (is_mark && walk->depth > 0 && strcmp(entry.name, WHITEOUT_OPAQUE) == 0) {
            if (overlay_make_opaque(dir) < 0)
                return checkout_write_failed(walk, err);
            continue;
        }
        if (is_mark) {
            const char *deleted = entry.name + strlen(WHITEOUT_PREFIX);
            if (!tree_name_is_valid(deleted) || tree_layer_is_mark(deleted) ||
                tree_find(node, deleted)) {
                if (walk->job->allows_mark_names)
                    continue;
                return refuse_mark(walk, entry.name, err);
            }
            entry = (struct tree_entry){.name = deleted, .type = CHECKOUT_WHITEOUT};
        }
        on_disk->entries[on_disk->count++] = entry;
    }
    qsort(on_disk->entries, on_disk->count, sizeof *on_disk->entries, tree_compare_entries);
    return 0;
}

int checkout_place_whiteout(const struct checkout_walk *walk, int dir, const char *name,
                            const struct stat *found, struct error *err)
{
    if (overlay_is_whiteout(found))
        return 0;
    if ((found->st_mode && dir_remove(dir, name) < 0) || overlay_make_whiteout(dir, name) < 0)
        return checkout_write_failed(walk, err);
    return 0;
}
