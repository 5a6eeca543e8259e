#include "artifacts/image/layer.h"

#include "artifacts/tar/libarchive.h"
#include "artifacts/tar/tar_reader.h"

enum {
    /* A file system may allow no more links to one file, and a checkout then writes another
     * copy. */
    LINKS_PER_COPY = 32000,
};

struct layer {
    struct store *store;
    struct rootfs *rootfs;
    struct tar_reader members;
    struct unpacker unpacker;
};

static void layer_free(struct layer *layer)
{
    tar_reader_close(&layer->members);
    unpacker_close(&layer->unpacker);
}

static int next_piece(void *unpacker, struct piece *piece, struct error *err)
{
    return unpacker_next(unpacker, piece, err);
}

static int store_body(struct layer *layer, struct archive_entry *header, struct tree_entry *entry,
                      struct error *err)
{
    OWNED_WRITER writer = {.store = layer->store};
    struct sink sink = object_sink(&writer);
    struct object object;
    if (unpack_limit_claim(layer->unpacker.unpack_limit, (uint64_t)libarchive.entry_size(header),
                           err) < 0 ||
        tar_reader_read_body(&layer->members, header, &sink, err) < 0 ||
        object_finish(&writer, &object, err) < 0)
        return -1;
    entry->digest = object.digest;
    entry->size = object.size;
    return 0;
}

static int apply_member(struct layer *layer, struct archive_entry *header, struct error *err)
{
    const char *path = libarchive.entry_pathname(header);
    const char *first = libarchive.entry_hardlink(header);
    bool plain = rootfs_is_plain(layer->rootfs); /* in a plain tree, each hard link is a copy */
    uint64_t size;
    if (first)
        return rootfs_add_hard_link(layer->rootfs, path, first, &size, err) < 0
                   ? -1
                   : unpack_limit_claim(layer->unpacker.unpack_limit,
                                        plain ? size : size / LINKS_PER_COPY, err);

    struct tree_entry entry = {.type = ROOTFS_SPECIAL_FILE,
                               .mode = libarchive.entry_perm(header) & MODE_BITS};
    switch (libarchive.entry_filetype(header)) {
    case AE_IFREG:
        entry.type = NODE_FILE;
        entry.mode |= MODE_FILE_FLOOR;
        entry.mtime = (struct timespec){.tv_sec = libarchive.entry_mtime(header),
                                        .tv_nsec = libarchive.entry_mtime_nsec(header)};
        if (store_body(layer, header, &entry, err) < 0)
            return -1;
        break;
    case AE_IFDIR:
        entry.type = NODE_FOLDER;
        entry.mode |= MODE_FOLDER_FLOOR;
        break;
    case AE_IFLNK:
        entry.type = NODE_LINK;
        entry.target = libarchive.entry_symlink(header) ?: "";
        break;
    default:
        if (plain)
            return error_set(err, ERROR_INVALID, "it is a device or a FIFO; leave it out");
        break;
    }
    return rootfs_add(layer->rootfs, path, &entry, err);
}

int layer_apply(struct store *store, struct rootfs *rootfs, const struct blob *blob,
                struct unpack_limit *unpack_limit, struct digest *content, struct error *err)
{
    OWNED(layer_free)
    struct layer layer = {.store = store,
                          .rootfs = rootfs,
                          .members = {.next = next_piece, .context = &layer.unpacker}};
    rootfs_begin_layer(rootfs);
    if (unpacker_open(&layer.unpacker, blob, unpack_limit, err) < 0 ||
        tar_reader_open(&layer.members, err) < 0)
        return -1;
    struct archive_entry *header;
    int more;
    while ((more = tar_reader_next(&layer.members, &header, err)) > 0)
        if (apply_member(&layer, header, err) < 0)
            return error_wrap(err, "%s", libarchive.entry_pathname(header));
    if (more < 0 || unpacker_drain(&layer.unpacker, NULL, err) < 0)
        return -1;
    *content = hasher_finish(&layer.unpacker.hasher);
    return 0;
}
