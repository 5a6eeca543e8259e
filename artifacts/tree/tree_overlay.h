/* Merges stored trees into a base tree, in order, as `cp -r` would. Folders are merged, and files
 * and links are replaced. */
#pragma once

#include "artifacts/tree/tree.h"

/* A file whose content is replaced gets the mtime `now`, so that make sees the edit however old the
 * copy was. A file whose content is the same keeps its mtime. A folder cannot replace a file, nor a
 * file a folder, and the result must be within the limits of a state. */
int tree_overlay(struct store *store, const struct digest *base, const struct digest *over,
                 size_t count, struct timespec now, struct digest *merged, struct error *err);
/* Fails if a tree that was put together from others has more than a state may have. */
int tree_check_limits(struct store *store, const struct digest *root, struct error *err);
