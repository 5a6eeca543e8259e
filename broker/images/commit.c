#include "broker/images/commit.h"

#include "artifacts/image/rootfs.h"
#include "artifacts/tree/tree_layer.h"
#include "broker/cache/standard_tree.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/images/images.h"
#include "broker/images/named_folders.h"

struct size_count {
    struct digest_set files;
    uint64_t bytes;
    uint64_t entries;
};

static int count_entry(void *context, const struct tree_entry *entry, struct error *err)
{
    struct size_count *count = context;
    if (++count->entries > ROOTFS_MAX_ENTRIES)
        return dir_too_large(err);
    int fresh = entry->type == NODE_FILE ? digest_set_add(&count->files, &entry->digest, err) : 0;
    count->bytes += fresh > 0 ? entry->size : 0;
    return fresh < 0 ? -1 : 0;
}

/* A stored tree does not say which files were hard links, so equal files are counted once. */
static int measure(struct store *store, struct image *image, struct error *err)
{
    struct size_count count = {0};
    int result =
        tree_walk(&(struct tree_walk){.store = store, .visit = count_entry, .context = &count}, "",
                  &image->tree, err);
    digest_set_free(&count.files);
    image->size = count.bytes;
    return result;
}

static int hold_root(const struct broker *broker, const struct entry *entry, struct error *err)
{
    if (!entry->root.present)
        return error_set(err, ERROR_INVALID,
                         "its state has no changes to an image; make some with 'outseal run "
                         "--image IMAGE --writable-root'");
    int omitted = missing_content_check_tree(broker, entry, STATE_ROOT, err);
    if (omitted > 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "a bundle left out its root; import one that was made with 'outseal "
                         "export --with home'");
    return omitted;
}

/* A change in /home makes it a folder, even if the image has a link there. */
static int apply_root(struct store *store, const struct digest *root, struct digest *tree,
                      struct error *err)
{
    struct tree_item home;
    int changed = tree_layer_find(store, root, NULL, "home", &home, err);
    if (changed < 0 || (changed && standard_tree_link_homes(store, tree, err) < 0))
        return -1;
    return tree_layer_apply(store, root, "", tree, err);
}

/* The changes to a folder that the image's variables name may be in home, and lie over the
 * root's. */
static int apply_overlaid_folders(const struct broker *broker, const struct entry *entry,
                                  const struct image *base, struct digest *tree, struct error *err)
{
    OWNED(named_folders_free) struct overlaid_folders named = {0};
    if (named_folders_find(broker->store, base, &entry->root.digest, &named, err) < 0)
        return -1;
    if (!entry->home.present || named.paths.size == 0)
        return 0;
    int omitted = missing_content_check_tree(broker, entry, STATE_HOME, err);
    if (omitted > 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "a bundle left out its home, which may have changes to %s; import one "
                         "that was made with 'outseal export --with home'",
                         named.paths.data);
    return omitted < 0 ? -1
                       : named_folders_apply(broker->store, &named, &entry->home.digest, tree, err);
}

/* The image keeps the variables and the date of its base. Most of its files are as old as before,
 * so a commit must not get it past max_image_age. */
int image_commit_build(const struct broker *broker, const char *ref, struct image *image,
                       struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_IMAGE base = {0};
    if (ref_resolve(broker, ref, &entry, err) < 0 || entry_check_understood(&entry, err) < 0 ||
        hold_root(broker, &entry, err) < 0)
        return -1;
    json_auto_t *pin = entry_pinned_image(&entry);
    if (!pin)
        return error_memory(err);
    if (images_find_pinned(broker, NULL, pin, &base, err) < 0 ||
        images_hold(broker, &base, err) < 0)
        return -1;
    image->tree = base.tree;
    if (apply_root(broker->store, &entry.root.digest, &image->tree, err) < 0 ||
        apply_overlaid_folders(broker, &entry, &base, &image->tree, err) < 0)
        return -1;
    image->has_tree = true;
    image->built = base.built;
    image->source = entry.self;
    /* Any store that commits the same entry gets the same id, and can then replay the image's
     * runs. */
    image->digest = image->id = digest_pair(&entry.self.digest, &image->tree);
    image->environment = base.environment;
    base.environment = (struct buffer){0};
    return measure(broker->store, image, err);
}
