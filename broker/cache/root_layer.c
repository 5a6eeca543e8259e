#include "broker/cache/root_layer.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "artifacts/image/rootfs.h"
#include "broker/cache/standard_tree.h"

/* The unpacked image has generated files at these paths, which must not show through. An image that
 * has no such file gets this text. */
static const struct account_file {
    const char *path;
    const char *text;
} account_files[] = {
    {.path = "etc/group", .text = "root:x:0:\n"},
    {.path = "etc/passwd", .text = "root:x:0:0:root:/root:/bin/sh\n"},
};

static bool is_read_only(const struct tree_entry *entry)
{
    return entry->type != NODE_LINK && !(entry->mode & S_IWUSR);
}

/* A folder's copy is empty, and the image's folder shows through it. */
static int add_writable_copy(struct rootfs *copies, const char *path,
                             const struct tree_entry *entry, struct error *err)
{
    struct tree_entry copy = *entry;
    copy.mode |= S_IWUSR;
    return rootfs_add(copies, path, &copy, err);
}

/* Copies a top-level folder and the folders in it, if they are read-only, as /usr/bin is on Fedora.
 * In /etc, read-only files such as shadow are copied too. */
static int copy_read_only(struct store *store, struct rootfs *copies, const struct tree_entry *top,
                          struct error *err)
{
    OWNED_TREE node = {0};
    bool is_etc = strcmp(top->name, "etc") == 0;
    bool needed = is_etc || is_read_only(top);
    if (tree_load(store, &top->digest, &node, err) < 0)
        return -1;
    for (const struct tree_entry *entry = node.entries; entry < node.entries + node.count;
         entry++) {
        if (!is_read_only(entry) || (entry->type == NODE_FILE && !is_etc))
            continue;
        char path[2 * (NAME_MAX + 1)];
        snprintf(path, sizeof path, "%s/%s", top->name, entry->name);
        if (add_writable_copy(copies, path, entry, err) < 0)
            return -1;
        needed = true;
    }
    return needed ? add_writable_copy(copies, top->name, top, err) : 0;
}

static int copy_account_file(struct store *store, const struct digest *image, struct rootfs *copies,
                             const struct account_file *file, struct error *err)
{
    struct tree_item own;
    struct object object;
    int found = tree_layer_find(store, image, NULL, file->path, &own, err);
    if (found != 0)
        return found < 0 ? -1 : add_writable_copy(copies, file->path, &own.entry, err);
    if (object_put(store, file->text, strlen(file->text), &object, err) < 0)
        return -1;
    struct tree_entry made = {
        .type = NODE_FILE, .mode = 0644, .digest = object.digest, .size = object.size};
    return rootfs_add(copies, file->path, &made, err);
}

static int list_copies(struct store *store, const struct digest *image,
                       struct tree_addition *addition, struct error *err)
{
    *addition = (struct tree_addition){.store = store};
    OWNED_TREE top = {0};
    OWNED_ROOTFS *copies = rootfs_new(true);
    if (!copies)
        return error_memory(err);
    if (tree_load(store, image, &top, err) < 0)
        return -1;
    for (size_t i = 0; i < top.count; i++)
        if (top.entries[i].type == NODE_FOLDER &&
            copy_read_only(store, copies, &top.entries[i], err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(account_files); i++)
        if (copy_account_file(store, image, copies, &account_files[i], err) < 0)
            return -1;
    return rootfs_save(copies, store, &addition->entries, &(uint64_t){0}, err);
}

int root_layer_make(struct store *store, const struct digest *image, const struct digest *root,
                    bool writable, struct digest *layer, struct error *err)
{
    struct standard_tree standard = {
        .store = store, .image = image, .root = root, .keeps_accounts = writable};
    struct tree_addition copies;
    struct tree_addition paths;
    if (root)
        *layer = *root;
    else if (tree_save_empty(store, layer, err) < 0)
        return -1;
    if (writable &&
        (list_copies(store, image, &copies, err) < 0 || tree_layer_add(&copies, layer, err) < 0))
        return -1;
    return standard_tree_make(&standard, &paths, err) < 0 ? -1 : tree_layer_add(&paths, layer, err);
}

int root_layer_to_tree(struct store *store, const struct digest *image, struct digest *tree,
                       struct skipped *skipped, struct error *err)
{
    struct standard_tree standard = {
        .store = store, .image = image, .root = tree, .keeps_accounts = true};
    struct tree_addition copies;
    struct tree_addition paths;
    if (standard_tree_make(&standard, &paths, err) < 0 ||
        list_copies(store, image, &copies, err) < 0)
        return -1;
    paths.discarded = skipped;
    return tree_layer_take_out(&paths, tree, err) < 0 ? -1
                                                      : tree_layer_take_out(&copies, tree, err);
}
