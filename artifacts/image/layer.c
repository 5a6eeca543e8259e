#include "artifacts/image/layer.h"

#include <archive_entry.h>
#include <string.h>

struct layer {
    struct store *store;
    struct rootfs *rootfs;
    struct archive *tar;
    bool failed; /* in libarchive's callback, for the reason in `cause` */
    struct error cause;
    struct unpacker unpacker;
};

static void layer_free(struct layer *layer)
{
    blob_reader_free(&layer->tar);
    unpacker_close(&layer->unpacker);
}

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    struct layer *layer = context;
    struct piece piece = {0};
    layer->failed = layer->failed || unpacker_next(&layer->unpacker, &piece, &layer->cause) < 0;
    *data = piece.data;
    return layer->failed ? -1 : (la_ssize_t)piece.size;
}

/* The program sets no locale. In this one libarchive leaves a name's bytes alone, and warns of each
 * that is not ASCII. Any other warning is of a header that it could not read whole. */
int layer_next_header(struct archive *tar, struct archive_entry **header, struct error *err)
{
    int result = archive_read_next_header(tar, header);
    if (result == ARCHIVE_EOF)
        return 0;
    bool of_name = result == ARCHIVE_WARN && strstr(archive_error_string(tar) ?: "", "locale");
    if ((result != ARCHIVE_OK && !of_name) || !archive_entry_pathname(*header))
        return blob_unreadable(tar, err);
    return 1;
}

static int store_body(struct layer *layer, struct archive_entry *header, struct tree_entry *entry,
                      struct error *err)
{
    uint64_t size = (uint64_t)archive_entry_size(header);
    if (allowance_claim(layer->unpacker.allowance, size, err) < 0)
        return -1;

    OWNED_WRITER writer = {.store = layer->store};
    char block[64 * 1024];
    for (la_ssize_t got; (got = archive_read_data(layer->tar, block, sizeof block)) != 0;) {
        if (got < 0 || (uint64_t)got > size - writer.size)
            return blob_unreadable(layer->tar, err);
        if (object_write(&writer, block, (size_t)got, err) < 0)
            return -1;
    }
    /* A sparse file may end in a hole, which libarchive does not give. */
    memset(block, 0, writer.size < size ? sizeof block : 0);
    for (uint64_t left; (left = size - writer.size) > 0;)
        if (object_write(&writer, block, left < sizeof block ? left : sizeof block, err) < 0)
            return -1;

    struct object object;
    if (object_finish(&writer, &object, err) < 0)
        return -1;
    entry->digest = object.digest;
    entry->size = object.size;
    return 0;
}

static int apply_member(struct layer *layer, struct archive_entry *header, struct error *err)
{
    const char *path = archive_entry_pathname(header);
    if (archive_entry_hardlink(header))
        return rootfs_add_hard_link(layer->rootfs, path, archive_entry_hardlink(header), err);

    struct tree_entry entry = {.type = ROOTFS_VOID, .mode = archive_entry_perm(header) & MODE_BITS};
    switch (archive_entry_filetype(header)) {
    case AE_IFREG:
        entry.type = NODE_FILE;
        entry.mode |= MODE_FILE_FLOOR;
        entry.mtime =
            (struct timespec){archive_entry_mtime(header), archive_entry_mtime_nsec(header)};
        if (store_body(layer, header, &entry, err) < 0)
            return -1;
        break;
    case AE_IFDIR:
        entry.type = NODE_FOLDER;
        entry.mode |= MODE_FOLDER_FLOOR;
        break;
    case AE_IFLNK:
        entry.type = NODE_LINK;
        entry.target = archive_entry_symlink(header) ?: "";
        break;
    default:
        break;
    }
    return rootfs_add(layer->rootfs, path, &entry, err);
}

static int apply_members(struct layer *layer, struct error *err)
{
    if (archive_read_open(layer->tar, layer, NULL, on_input, NULL) != ARCHIVE_OK)
        return blob_unreadable(layer->tar, err);
    struct archive_entry *header;
    int more;
    while ((more = layer_next_header(layer->tar, &header, err)) > 0)
        if (apply_member(layer, header, err) < 0)
            return error_wrap(err, "%s", archive_entry_pathname(header));
    return more;
}

int layer_apply(struct store *store, struct rootfs *rootfs, const struct blob *blob,
                struct allowance *allowance, struct digest *content, struct error *err)
{
    OWNED(layer_free) struct layer layer = {store, rootfs, .tar = archive_read_new()};
    if (!layer.tar || archive_read_support_format_tar(layer.tar) != ARCHIVE_OK ||
        archive_read_support_format_empty(layer.tar) != ARCHIVE_OK)
        return error_memory(err);
    rootfs_begin_layer(rootfs);
    if (unpacker_open(&layer.unpacker, blob, allowance, err) < 0)
        return -1;
    int result = apply_members(&layer, err);
    if (layer.failed)
        *err = layer.cause;
    if (result < 0 || layer.failed || unpacker_pour(&layer.unpacker, NULL, err) < 0)
        return -1;
    *content = hasher_finish(&layer.unpacker.hasher);
    return 0;
}
