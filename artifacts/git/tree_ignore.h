/* Decides whether git would ignore a path of a stored tree of files, by the .gitignore files in
 * that tree. It also recognises the names that a file system could take for ".git". */
#pragma once

#include "artifacts/tree/tree.h"

/* Set the first three fields, and zero the last. */
struct tree_ignore {
    struct store *store;
    struct digest root;
    bool reads_excludes;   /* The rules in each .git/info/exclude count too. */
    struct buffer folders; /* has a record for each folder above the last path that was checked */
};

#define OWNED_TREE_IGNORE OWNED(tree_ignore_free) struct tree_ignore

void tree_ignore_free(struct tree_ignore *ignore);
/* Sets `size` to the length of the shortest part of `path` that is ignored, which may be one of its
 * folders, or to 0 if the path is not ignored. The path need not be in the tree. Checking paths in
 * sorted order reads each folder only once. */
int tree_ignore_check(struct tree_ignore *ignore, const char *path, bool is_folder, size_t *size,
                      struct error *err);
/* Returns 1 if the index of the repository around `path`, which must be the last path that was
 * checked, may list that path. The index is only searched as text, because it is untrusted. */
int tree_ignore_may_be_tracked(struct tree_ignore *ignore, const char *path, struct error *err);

/* Returns the length of `path` up to the end of its first name that Linux, macOS or Windows could
 * take for ".git", or 0 if it has no such name. */
size_t tree_ignore_find_git(const char *path);
