/* Merges two stored trees of files, given the tree that both started from. It gives the same files
 * as git does without its detection of renames.
 *
 * Two kinds of conflict are settled in favour of our side, because they are about files that nearly
 * every command writes. One is a .git that both sides changed, which is never merged file by file.
 * The other is a file that git ignores and does not track, such as a cache. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "artifacts/tree/tree.h"

struct tree_merge {
    struct store *store;
    struct digest base;
    struct digest ours;
    struct digest theirs;
    /* A file of ours whose content changes gets this mtime, so that make sees the edit. */
    struct timespec now;
    /* If this is set, a path with a conflict gets the base's version, and not ours. */
    bool conflicts_keep_base;

    /* These are the results. */
    struct digest merged;
    struct skipped conflicts; /* The merged tree means nothing unless this is empty. */
    struct skipped kept;      /* the paths whose conflict was settled in favour of our side */
};

#define OWNED_TREE_MERGE OWNED(tree_merge_free) struct tree_merge

void tree_merge_free(struct tree_merge *merge);
int tree_merge_run(struct tree_merge *merge, struct error *err);
