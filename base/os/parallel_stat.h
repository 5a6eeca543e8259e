/* Lists and stats everything beneath a folder on all cores, to speed up a later walk. The result is
 * called a stat tree. Nothing may write to the folder meanwhile, and no link is followed.
 *
 * A stat tree is only a cache. Whatever is too large, too deep or unreadable is left out, and the
 * walk then asks the file system and meets any error itself. Every function here therefore accepts
 * NULL as an empty stat tree. */
#pragma once

#include "base/os/dir.h"

struct stat_tree;

#define OWNED_STAT_TREE OWNED(stat_tree_free) struct stat_tree

/* `expected` estimates the number of entries. For a small folder, this returns NULL. */
struct stat_tree *stat_tree_gather(int dir, uint64_t expected);
void stat_tree_free(struct stat_tree **stat_tree);

/* Returns whether nothing was left out, in which case a walk need not open the folder. */
bool stat_tree_is_complete(const struct stat_tree *stat_tree);
/* Returns NULL if `stat_tree` is NULL. */
const struct dir_names *stat_tree_names(const struct stat_tree *stat_tree);
/* Works like fstatat for the name at `index` in stat_tree_names. The access time is not set. */
int stat_tree_stat(const struct stat_tree *stat_tree, size_t index, int dir, const char *name,
                   struct stat *status);
const struct stat_tree *stat_tree_child(const struct stat_tree *stat_tree, const char *name);
