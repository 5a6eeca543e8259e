#include "broker/channel/uploaded_files.h"

#include <sys/stat.h>

#include "artifacts/image/layer.h"
#include "artifacts/tree/tree_overlay.h"
#include "broker/channel/ref.h"

enum {
    PLAIN_MODE = 0644,
};

void uploaded_free(struct uploaded *uploaded)
{
    BUFFER_EACH (struct uploaded_file, file, &uploaded->files) {
        buffer_free(&file->path);
        buffer_free(&file->bytes);
    }
    buffer_free(&uploaded->files);
}

bool uploaded_is_empty(const struct uploaded *uploaded)
{
    return !uploaded || (uploaded->files.size == 0 && !uploaded->tar);
}

struct uploaded_file *uploaded_add(struct uploaded *uploaded, const char *path, struct error *err)
{
    struct uploaded_file *file = buffer_extend(&uploaded->files, sizeof *file);
    if (!file)
        return error_memory(err), NULL;
    *file = (struct uploaded_file){0};
    if (ref_normalize_path(path, &file->path, err) < 0)
        return NULL;
    /* If /tmp/x were made relative, the file would land where nobody looks for it. */
    if (file->path.size == 0 || (path[0] == '/' && !dir_contains("/outbox", path)))
        return error_record(err, ERROR_INVALID,
                            "write a file's path within /outbox, like src/a.py"),
               NULL;
    return file;
}

int uploaded_store_file(struct store *store, const struct uploaded_file *file,
                        struct tree_entry *entry, struct error *err)
{
    OWNED_WRITER writer = {.store = store};
    struct sink sink = object_sink(&writer);
    struct object body;
    unsigned usual_mode = file->executable ? 0755 : PLAIN_MODE;
    if (file->spooled
            ? blob_drain(file->spooled, &sink, err) < 0 || object_finish(&writer, &body, err) < 0
            : object_put(store, buffer_text(&file->bytes), file->bytes.size, &body, err) < 0)
        return -1;
    *entry = (struct tree_entry){.type = NODE_FILE,
                                 .mode = file->mode ?: usual_mode,
                                 .digest = body.digest,
                                 .size = body.size};
    clock_gettime(CLOCK_REALTIME, &entry->mtime);
    return 0;
}

static int add_tar(struct store *store, struct rootfs *all, const struct uploaded *uploaded,
                   struct error *err)
{
    struct unpack_limit unpack_limit = {.most = uploaded->most};
    if (layer_apply(store, all, uploaded->tar, &unpack_limit, &(struct digest){0}, err) == 0)
        return 0;
    if (err->kind == ERROR_REFUSED)
        return error_set(err, ERROR_INVALID, "the tar unpacks to more than %s; send it in parts",
                         units_size(uploaded->most).text);
    /* A damaged tar is the caller's mistake, and does not mean that the store is damaged. */
    err->kind = err->kind == ERROR_DAMAGED ? ERROR_INVALID : err->kind;
    return error_wrap(err, "the tar");
}

int uploaded_store(struct store *store, const struct uploaded *uploaded, struct digest *tree,
                   struct error *err)
{
    OWNED_ROOTFS *all = rootfs_new(true);
    if (!all)
        return error_memory(err);
    if (uploaded->tar && add_tar(store, all, uploaded, err) < 0)
        return -1;
    BUFFER_EACH (const struct uploaded_file, file, &uploaded->files) {
        struct tree_entry entry;
        if (uploaded_store_file(store, file, &entry, err) < 0 ||
            rootfs_add(all, file->path.data, &entry, err) < 0)
            return error_wrap(err, "%s", file->path.data);
    }
    return rootfs_save(all, store, tree, &(uint64_t){0}, err);
}

int uploaded_keep_modes(struct store *store, const struct uploaded *uploaded,
                        const struct digest *state, struct digest *tree, struct error *err)
{
    OWNED_ROOTFS *changed = NULL;
    BUFFER_EACH (const struct uploaded_file, file, &uploaded->files) {
        struct tree_item item;
        if (!file->keeps_mode)
            continue;
        bool found = tree_lookup(store, state, file->path.data, &item, err) == 0;
        if (!found && err->kind != ERROR_NOT_FOUND)
            return -1;
        if (!found || item.entry.type != NODE_FILE || item.entry.mode == PLAIN_MODE)
            continue;
        unsigned mode = item.entry.mode;
        if (!changed && !(changed = rootfs_new(true)))
            return error_memory(err);
        if (tree_lookup(store, tree, file->path.data, &item, err) < 0)
            return -1;
        item.entry.mode = mode;
        if (rootfs_add(changed, file->path.data, &item.entry, err) < 0)
            return -1;
    }
    struct digest uploaded_tree = *tree;
    struct digest overlay;
    if (!changed)
        return 0;
    if (rootfs_save(changed, store, &overlay, &(uint64_t){0}, err) < 0)
        return -1;
    return tree_overlay(store, &uploaded_tree, &overlay, 1, (struct timespec){0}, tree, err);
}
