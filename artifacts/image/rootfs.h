/* Builds a container image's root file system from the members of its layers, in order, and saves
 * it as a stored tree. Until then the result is kept in memory and names file bodies by digest, so
 * no path or link of a layer ever reaches the host's file system. A whiteout is a member whose name
 * begins with ".wh.", and it deletes what lower layers put there.
 *
 * Links in a path are followed as the container would follow them. A path with ".." and a
 * path through a link that leads to nothing in the image are refused.
 *
 * The module also builds a "plain" tree from the files that a caller uploads. In a plain tree a
 * whiteout is an ordinary name, and a link may lead anywhere, because no link is followed. */
#pragma once

#include "artifacts/tree/tree.h"
#include "base/os/dir.h"

enum {
    /* This leaves room for the mount points that are added to an unpacked image. */
    ROOTFS_MAX_ENTRIES = DIR_MAX_ENTRIES - 64,
};

/* This is the type of a device or a FIFO, which replaces what was at its path and is not kept. */
#define ROOTFS_SPECIAL_FILE ((enum node_type)0)

struct rootfs;

#define OWNED_ROOTFS OWNED(rootfs_free) struct rootfs

struct rootfs *rootfs_new(bool plain);
bool rootfs_is_plain(const struct rootfs *rootfs);
void rootfs_free(struct rootfs **rootfs);
void rootfs_begin_layer(struct rootfs *rootfs);

/* Adds an entry at `path`, or applies a whiteout. The entry's own name is not used. */
int rootfs_add(struct rootfs *rootfs, const char *path, const struct tree_entry *entry,
               struct error *err);
/* Sets `size` to the size of the target. */
int rootfs_add_hard_link(struct rootfs *rootfs, const char *path, const char *target,
                         uint64_t *size, struct error *err);

/* Stores the tree, and sets `size` to the total size of its files, not counting hard links. */
int rootfs_save(const struct rootfs *rootfs, struct store *store, struct digest *tree,
                uint64_t *size, struct error *err);
