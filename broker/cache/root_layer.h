/* Converts between the stored changes that runs have made to an image, called the root tree, and
 * the overlay layer that a container mounts over that image.
 *
 * The root tree holds only the code's changes. The layer also holds these additions, which a run
 * needs:
 *  - The mount points and generated files that every container has (see standard_tree.h). No link
 *    or deletion in the root tree can then redirect or hide a mount point.
 *  - With --writable-root, copies of a few of the image's files and folders. These are the image's
 *    own /etc/passwd and /etc/group, and writable copies of the read-only paths that package
 *    managers write to. The code needs those copies because it has no capability that overrides
 *    file permissions.
 *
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
