/* The names and statuses beneath a folder that nothing is writing to, gathered on all cores.
 *
 * A stat tree is only a short cut for a walk. Whatever is too large, too deep or unreadable is left
 * out, and the walk then asks the file system, and meets any error itself. So everywhere here, NULL
 * is a stat tree that has nothing. No link is followed. */
#pragma once

#include "base/os/dir.h"

struct stat_tree;

#define OWNED_STAT_TREE OWNED(stat_tree_free) struct stat_tree

/* `expected` is about how many entries there are. For a few, a stat tree is not worth taking. */
struct stat_tree *stat_tree_take(int dir, uint64_t expected);
void stat_tree_free(struct stat_tree **stat_tree);

bool stat_tree_is_whole(const struct stat_tree *stat_tree); /* so that a walk needs no `dir` */
const struct dir_names *stat_tree_names(const struct stat_tree *stat_tree); /* or NULL */
/* As fstatat, for the name at `place` in that list. It has no atime. */
int stat_tree_stat(const struct stat_tree *stat_tree, size_t place, int dir, const char *name,
                   struct stat *status);
const struct stat_tree *stat_tree_below(const struct stat_tree *stat_tree, const char *name);
