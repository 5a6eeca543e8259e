#include "broker/run/image_folders.h"

#include "artifacts/receipt/json_values.h"
#include "artifacts/tree/tree_layer.h"
#include "broker/run/state_scan.h"
#include "executor/setup/overlaid_folders.h"

/* With a writable root, changes belong in the root. A folder is then overlaid only if it is the
 * image's home, or if earlier runs have changes to it in home, which would otherwise vanish. */
static int is_needed(struct store *store, const struct entry *entry,
                     const struct admission *admission, const char *path, struct error *err)
{
    if (!admission->grants.writable_root || overlaid_folders_is_home(&admission->overlaid, path))
        return 1;
    struct optional_digest home = state_scan_base(entry, STATE_HOME);
    return home.present ? named_folders_has_changes(store, &home.digest, path, err) : 0;
}

int image_folders_choose(struct store *store, const struct entry *entry,
                         struct admission *admission, struct error *err)
{
    const struct image *image = &admission->choice.image;
    struct overlaid_folders *overlaid = &admission->overlaid;
    if (!admission->home || !image->name[0])
        return 0;
    struct optional_digest root = state_scan_base(entry, STATE_ROOT);
    if (named_folders_find(store, image, root.present ? &root.digest : NULL, overlaid, err) < 0)
        return -1;
    OWNED_BUFFER named = overlaid->paths;
    overlaid->paths = (struct buffer){0};
    for (const char *path = NULL; (path = buffer_next_item(&named, path));) {
        int needed = is_needed(store, entry, admission, path, err);
        if (needed < 0)
            return -1;
        if (needed)
            buffer_append_item(&overlaid->paths, path);
    }
    return buffer_check(&overlaid->paths, err);
}

void image_folders_sign(const struct overlaid_folders *overlaid, json_t **request)
{
    if (overlaid->paths.size > 0)
        value_set(request, "overlaidFolders", value_from_items(&overlaid->paths));
    if (overlaid->image_home.size > 0)
        value_set(request, "imageHome", json_string(overlaid->image_home.data));
}

int image_folders_read(const json_t *request, struct overlaid_folders *overlaid, struct error *err)
{
    const json_t *paths = json_object_get(request, "overlaidFolders");
    for (size_t i = 0; i < json_array_size(paths); i++)
        buffer_append_item(&overlaid->paths, json_string_value(json_array_get(paths, i)) ?: "");
    buffer_printf(&overlaid->image_home, "%s", value_text(request, "imageHome"));
    if (buffer_check(&overlaid->paths, err) < 0 || buffer_check(&overlaid->image_home, err) < 0)
        return -1;
    if (!named_folders_are_valid(overlaid))
        return error_set(err, ERROR_REFUSED, "it wrote to a folder of its image that no run may");
    return 0;
}

/* The upper layers repeat the image's paths, so the whole image lies beneath their folder. */
int image_folders_beneath_home(struct store *store, const struct overlaid_folders *overlaid,
                               const struct image *image, const struct entry *entry,
                               struct optional_digest *beneath, struct error *err)
{
    if (!image->has_tree || !overlaid_folders_exist(overlaid))
        return 0;
    struct tree_entry uppers = {
        .name = OVERLAID_FOLDERS_NAME, .type = NODE_FOLDER, .mode = 0755, .digest = image->tree};
    struct optional_digest root = state_scan_base(entry, STATE_ROOT);
    const char *home = buffer_text(&overlaid->image_home);
    for (const char *path = NULL;
         root.present && (path = buffer_next_item(&overlaid->paths, path));)
        if (tree_layer_apply(store, &root.digest, path + 1, &uppers.digest, err) < 0)
            return -1;
    OWNED_TREE top = {0};
    if (home[0] && ((root.present &&
                     tree_layer_apply(store, &root.digest, home + 1, &uppers.digest, err) < 0) ||
                    tree_layer_load_folder(store, &uppers.digest, home + 1, &top, err) < 0))
        return -1;
    beneath->present = true;
    return tree_save_with(store, &top, &(struct tree){.entries = &uppers, .count = 1},
                          &beneath->digest, err);
}
