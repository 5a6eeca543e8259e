#include "broker/view/state_patch.h"

#include <string.h>

#include "artifacts/store/content.h"
#include "broker/channel/missing_content.h"

void state_patch_free(struct state_patch *opened)
{
    skipped_free(&opened->left_out);
    for (size_t i = 0; i < COUNT_OF(opened->sides); i++)
        location_free(&opened->sides[i]);
}

/* Returns 1 with the folder's node, or 0 with an empty node if the state lacks the folder. */
static int find_folder(struct store *store, const struct digest *state, const char *path,
                       struct digest *node, struct error *err)
{
    struct tree_item item;
    *node = tree_empty();
    if (tree_lookup(store, state, path, &item, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    if (item.entry.type != NODE_FOLDER)
        return error_set(err, ERROR_INVALID, "%s is not a folder; name the folder that has it",
                         path);
    *node = item.entry.digest;
    return 1;
}

int state_patch_open(const struct broker *broker, const char *base, const char *where,
                     bool takes_ignored, struct state_patch *opened, struct error *err)
{
    struct entry *old = &opened->sides[0].entry;
    struct location *new = &opened->sides[1];
    size_t size = ref_size(where);
    OWNED_MEMORY char *ref = strndup(where, size);
    if (!ref)
        return error_memory(err);
    if ((base && ref_resolve(broker, base, old, err) < 0) ||
        ref_resolve(broker, ref, &new->entry, err) < 0 ||
        (where[size] && ref_normalize_path(where + size + 1, &new->path, err) < 0))
        return -1;
    if (!base && missing_content_hides_parent(broker, &new->entry))
        return error_set(err, ERROR_NOT_FOUND,
                         "its parent is out of this token's scope; name another REF with since");
    struct patch *patch = &opened->patch;
    *patch = (struct patch){.store = broker->store,
                            .state = new->entry.state,
                            .folder = buffer_text(&new->path),
                            .takes_ignored = takes_ignored,
                            .left_out = &opened->left_out};
    int before = find_folder(broker->store, base ? &old->state : &new->entry.parent_state,
                             patch->folder, &patch->before, err);
    int after = before < 0
                    ? -1
                    : find_folder(broker->store, &patch->state, patch->folder, &patch->after, err);
    if (before == 0 && after == 0)
        return error_set(err, ERROR_NOT_FOUND, "neither state has a folder '%s'", patch->folder);
    return after < 0 ? -1 : 0;
}

int state_patch_explain(const struct broker *broker, const struct state_patch *opened,
                        struct error *err)
{
    struct error cause;
    for (size_t i = 0; content_was_missing(err) && i < COUNT_OF(opened->sides); i++) {
        const struct entry *entry = &opened->sides[i].entry;
        if (entry_link_is_set(&entry->self) &&
            missing_content_check_files(broker, entry, NULL, &cause) < 0 &&
            cause.kind == ERROR_NOT_FOUND)
            *err = cause;
    }
    return -1;
}
