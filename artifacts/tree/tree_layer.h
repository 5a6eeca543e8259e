/* Works on layers. A layer is a stored tree of files that holds only the changes to a lower tree,
 * such as a container image. The module looks a path up through a layer, applies a layer to a tree,
 * and adds files to a layer for a time and takes them out again.
 *
 * Deletions are written as in an OCI image: an empty file ".wh.NAME", called a whiteout, deletes
 * NAME, and an empty file ".wh..wh..opq" makes its folder opaque, which hides everything that the
 * lower tree has in that folder. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "artifacts/tree/tree.h"

#define WHITEOUT_PREFIX ".wh."
#define WHITEOUT_OPAQUE WHITEOUT_PREFIX WHITEOUT_PREFIX ".opq"

/* Returns whether a layer reads this name as a whiteout or as the mark of an opaque folder. */
bool tree_layer_is_mark(const char *name);
/* Returns whether a node has a whiteout for `name`. */
bool tree_layer_deletes(const struct tree *node, const char *name);
/* Saves a copy of `node` that also has a mark for each item of `names`. */
int tree_layer_save_marked(struct store *store, const struct tree *node, const struct buffer *names,
                           struct digest *digest, struct error *err);

/* Finds `path` as it appears when `layer` lies over `lower`, without following links. `layer` may
 * be NULL. Returns 1, or 0 if nothing appears there. */
int tree_layer_find(struct store *store, const struct digest *lower, const struct digest *layer,
                    const char *path, struct tree_item *item, struct error *err);

/* Loads the folder at `path` of a plain tree. A zeroed `folder` stays empty if there is none. */
int tree_layer_load_folder(struct store *store, const struct digest *tree, const char *path,
                           struct tree *folder, struct error *err);
/* Replaces `tree` by a copy to which the layer's changes at and beneath `path` have been
 * applied. */
int tree_layer_apply(struct store *store, const struct digest *layer, const char *path,
                     struct digest *tree, struct error *err);

/* Entries that are added to a tree for a time, and later taken out again. The folders that hold
 * the entries are merged with the tree's own. An empty folder counts as an entry. */
struct tree_addition {
    struct store *store;
    struct digest entries; /* a tree */
    /* If this is set, an entry replaces whatever is at its path or in its way, and is taken out
     * even if it has changed. Otherwise an entry is added only where the layer neither has nor
     * hides its path, and is taken out only if it has not changed. */
    bool is_forced;
    struct skipped *discarded; /* optional: gets each changed entry that is taken out */
};

/* Both functions replace `tree` by the digest of the result. */
int tree_layer_add(const struct tree_addition *addition, struct digest *tree, struct error *err);
int tree_layer_take_out(const struct tree_addition *addition, struct digest *tree,
                        struct error *err);
