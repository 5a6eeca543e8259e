/* An image's files, as its layers are laid one over another. It is all in memory, and names file
 * bodies by digest, so no path or link of a layer ever meets the host's file system.
 *
 * Links in a path are followed as the container would. A path with "..", a link that climbs above
 * the root, and a path through a link that leads to nothing in the image are refused.
 *
 * The same builds a `plain` tree, of what a caller sends. There a whiteout is a name like any
 * other, and a link may lead anywhere, since none is followed. */
#pragma once

#include "artifacts/tree/tree.h"

/* The type of a device or a FIFO, which replaces what was there and is not kept. */
#define ROOTFS_VOID ((enum node_type)0)

struct rootfs;

#define OWNED_ROOTFS OWNED(rootfs_free) struct rootfs

struct rootfs *rootfs_new(bool plain);
bool rootfs_is_plain(const struct rootfs *rootfs);
void rootfs_free(struct rootfs **rootfs);
void rootfs_begin_layer(struct rootfs *rootfs);

/* A whiteout's name removes what lower layers put there. The entry's own name is not used. */
int rootfs_add(struct rootfs *rootfs, const char *path, const struct tree_entry *entry,
               struct error *err);
/* `size` is that of the target. */
int rootfs_add_hard_link(struct rootfs *rootfs, const char *path, const char *target,
                         uint64_t *size, struct error *err);

/* `size` is that of the files, without their hard links. */
int rootfs_save(const struct rootfs *rootfs, struct store *store, struct digest *tree,
                uint64_t *size, struct error *err);
