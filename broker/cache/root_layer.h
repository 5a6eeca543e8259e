/* Converts between a state's root tree and the layer that a container lays over its image. The root
 * tree holds only the code's changes to the image. The layer also holds what a run needs:
 *  - The standard paths (standard_tree.h). No link or deletion in the root tree can then redirect
 *    or hide a mount point.
 *  - With a writable root, copies of a few of the image's entries. These are the image's own
 *    /etc/passwd and /etc/group, and writable copies of the read-only entries that package managers
 *    write to. The code has no capability with which to ignore a mode.
 * The additions are taken out again when the layer is sealed. */
#pragma once

#include "artifacts/tree/tree_layer.h"

/* Gives the layer to check out for `root`, which is NULL if the state has no root tree. */
int root_layer_make(struct store *store, const struct digest *image, const struct digest *root,
                    bool writable, struct digest *layer, struct error *err);

/* Replaces the digest of a scanned writable layer by the digest of its root tree. What the code
 * wrote to a standard path is listed in `skipped`. */
int root_layer_to_tree(struct store *store, const struct digest *image, struct digest *tree,
                       struct skipped *skipped, struct error *err);
