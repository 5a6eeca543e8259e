/* Removes from a stored tree of files what a newer copy of some of its folders no longer has, as
 * `outseal put --delete` does. It spares the paths that the copy may lack only because they were
 * ignored, excluded or skipped. */
#pragma once

#include "artifacts/git/ignore_patterns.h"
#include "artifacts/tree/skipped.h"
#include "artifacts/tree/tree.h"

struct tree_prune {
    struct store *store;
    struct digest copy;           /* has the newer folders at the same paths */
    const struct buffer *folders; /* lists their paths, where "" is the top */
    size_t prefix_size;           /* The excluded patterns do not see this much of each path. */
    struct gitignore *excluded;
    const struct skipped *skipped;
    bool spares_ignored;
    struct buffer *removed; /* gets a list of the paths that were removed with all that they held */
};

int tree_prune(const struct tree_prune *job, const struct digest *tree, struct digest *pruned,
               struct error *err);
