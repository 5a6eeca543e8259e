#include "broker/cache/unpacked_image.h"

#include <fcntl.h>
#include <string.h>

#include "artifacts/image/catalog.h"
#include "artifacts/worktree/checkout.h"
#include "base/clock.h"
#include "broker/cache/eviction.h"
#include "broker/cache/standard_tree.h"
#include "broker/core/cache_folder.h"
#include "broker/core/lock.h"

#define ROOT "root"
#define INDEX "index"

enum {
    RECHECK_AFTER_MS = 50,
};

/* Stores a copy of the image's tree that also has the standard files and mount points. */
static int add_standard_paths(struct store *store, const struct digest *tree,
                              struct digest *completed, struct error *err)
{
    struct tree_addition paths;
    if (standard_tree_check_image(store, tree, err) < 0 ||
        standard_tree_make(&(struct standard_tree){.store = store, .image = tree}, &paths, err) < 0)
        return -1;
    *completed = *tree;
    return tree_layer_add(&paths, completed, err);
}

/* Returns the digest that the stat cache records for the top folder. The digest ties the stat cache
 * to one image, even if folders in the cache are renamed, and to this version's standard files. */
static struct digest identity_of(const struct digest *tree)
{
    struct digest version = digest_of_text(OUTSEAL_VERSION " " STANDARD_TREE_REVISION);
    return digest_pair(tree, &version);
}

static bool is_untouched(int dir, const struct digest *tree)
{
    OWNED_STAT_CACHE index = {0};
    stat_cache_load(&index, dir, INDEX);
    OWNED_FD root = dir_open(dir, ROOT);
    struct stat status;
    struct digest found;
    struct digest wanted = identity_of(tree);
    return root >= 0 && fstat(root, &status) == 0 && stat_cache_find(&index, &status, &found) &&
           digest_equal(&found, &wanted) && stat_cache_covers(&index, root);
}

/* Opens the image's top folder. Nothing that is already right is changed, so that the folder's
 * ctime stays the same. */
static int open_root(int dir)
{
    struct stat status;
    if (fstatat(dir, ROOT, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode))
        dir_remove(dir, ROOT);
    if (mkdirat(dir, ROOT, 0755) < 0 && errno != EEXIST)
        return -1;
    OWNED_FD root = dir_open_forced(dir, ROOT, S_IRWXU, &status);
    if (root < 0 || dir_drop_attributes(root) < 0 ||
        (status.st_mode != (S_IFDIR | 0755) && fchmod(root, 0755) < 0))
        return -1;
    return fd_take(&root);
}

/* Makes the folder equal to the image. Only what is wrong is replaced, so runs that are using the
 * folder lose nothing. */
static int repair(const struct broker *broker, const struct digest *tree, int dir,
                  struct error *err)
{
    OWNED_STAT_CACHE known = {0};
    OWNED_STAT_CACHE seen = {0};
    struct digest completed;
    struct checkout checkout = {.store = broker->store,
                                .owner = engine_host_id(),
                                .known = &known,
                                .seen = &seen,
                                .links_duplicates = true,
                                .keeps_times = true,
                                .keeps_reserve = true};
    broker_phase(broker, "unpacking the image");
    stat_cache_load(&known, dir, INDEX);
    dir_remove(dir, INDEX);
    OWNED_FD root = open_root(dir);
    if (root < 0)
        return error_errno(err, errno, "cannot unpack it in %s/cache", store_path(broker->store));
    if (add_standard_paths(broker->store, tree, &completed, err) < 0 ||
        checkout_tree(&checkout, &completed, root, err) < 0)
        return -1;

    struct stat status;
    struct digest identity = identity_of(tree);
    if (fstat(root, &status) == 0)
        stat_cache_add(&seen, &status, &identity);
    cache_note(dir, UNPACKED_NOTE, &checkout.usage, tree, CACHE_UNCHECKED);
    stat_cache_finish(&seen, dir);
    stat_cache_save(&seen, dir, INDEX);
    return 0;
}

bool unpacked_remove(const struct broker *broker, const char *name)
{
    struct error ignored;
    OWNED_FD images = cache_open(broker, CACHE_IMAGES, &ignored);
    OWNED_FD alone = lock_image(broker, name, true, &ignored);
    return alone >= 0 && dir_remove(images, name) == 0;
}

static int make_ready(const struct broker *broker, const struct digest *tree, struct error *err)
{
    struct digest_text name = digest_hex(tree);
    OWNED_FD images = cache_open(broker, CACHE_IMAGES, err);
    if (images < 0)
        return -1;
    OWNED_FD dir = dir_ensure(images, name.text, 0700);
    if (dir < 0)
        return error_errno(err, errno, "cannot unpack it in %s/cache", store_path(broker->store));
    if (is_untouched(dir, tree))
        return 0;
    OWNED_FD turn = lock_unpacking(broker, name.text, err);
    if (turn < 0)
        return -1;
    if (is_untouched(dir, tree) || repair(broker, tree, dir, err) == 0)
        return 0;
    return err->kind == ERROR_DAMAGED
               ? error_advise(err, "remove it with 'outseal image rm', and get it again")
               : -1;
}

int unpacked_open(const struct broker *broker, const struct digest *tree,
                  struct unpacked_image *unpacked, struct error *err)
{
    struct digest_text name = digest_hex(tree);
    OWNED_FD lock = lock_image(broker, name.text, false, err);
    if (lock < 0)
        return -1;
    if (make_ready(broker, tree, err) < 0) {
        fd_close(&lock);
        unpacked_remove(broker, name.text); /* The image may be what filled the disk. */
        return -1;
    }
    buffer_printf(&unpacked->path, "%s/cache/" CACHE_IMAGES "/%s/" ROOT, store_path(broker->store),
                  name.text);
    if (buffer_check(&unpacked->path, err) < 0)
        return -1;
    unpacked->lock = fd_take(&lock);
    unpacked->checked_ms = clock_ms();
    return 0;
}

int unpacked_recheck(const struct broker *broker, const struct digest *tree,
                     const struct unpacked_image *unpacked, struct error *err)
{
    bool due = unpacked->path.size > 0 && clock_ms() - unpacked->checked_ms >= RECHECK_AFTER_MS;
    return due ? make_ready(broker, tree, err) : 0;
}

bool unpacked_close(struct unpacked_image *unpacked, uint64_t cache_size)
{
    OWNED_BUFFER path = unpacked->path;
    unpacked->path = (struct buffer){0};
    if (path.size == 0)
        return false;
    buffer_truncate(&path, path.size - strlen(ROOT));
    buffer_printf(&path, UNPACKED_NOTE);
    bool grown = cache_note_use(AT_FDCWD, buffer_text(&path), cache_size);
    fd_close(&unpacked->lock);
    return grown;
}

void unpacked_force_recheck(const struct broker *broker, const struct digest *tree)
{
    OWNED_FD images = cache_open(broker, CACHE_IMAGES, &(struct error){0});
    OWNED_FD dir = dir_open(images, digest_hex(tree).text);
    dir_remove(dir, INDEX);
}

void unpacked_sweep(const struct broker *broker)
{
    struct error ignored;
    OWNED_BUFFER names = {0};
    OWNED_BUFFER wanted = {0};
    catalog_list(broker->store, &names, &ignored);
    for (const char *name = NULL; (name = buffer_next_item(&names, name));) {
        OWNED_IMAGE image = {0};
        if (catalog_get(broker->store, name, &image, &ignored) > 0)
            buffer_append_item(&wanted, digest_hex(&image.tree).text);
    }
    OWNED_FD images = cache_open(broker, CACHE_IMAGES, &ignored);
    OWNED(dir_names_free) struct dir_names folders = {0};
    if (images >= 0 && dir_list(images, &folders, &ignored) == 0)
        for (size_t i = 0; i < folders.count; i++)
            if (!buffer_has_item(&wanted, folders.names[i]))
                unpacked_remove(broker, folders.names[i]);
}
