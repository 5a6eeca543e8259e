/* Recognises git repositories, and reads which files a work tree tracks and which it excludes
 * everywhere. Who owns the repository does not matter, since nothing in it is ever run. */
#pragma once

#include "artifacts/git/ignore.h"

/* Whether the folder is the top of a work tree, that is, has a .git that is not empty. */
bool worktree_is_top(int dir);
/* Whether the folder is a repository's own: a .git, a bare repository, or what a .git keeps for a
 * submodule or a linked work tree. */
bool worktree_is_git_dir(int dir);

struct worktree {
    struct git_index *index;   /* NULL if nothing is tracked */
    struct gitignore excludes; /* core.excludesFile, and then info/exclude */
};

/* Both append to `config_files` as gitconfig_load does. Free `tree` even if this fails. */
int worktree_open(int top, struct worktree **tree, struct buffer *config_files, struct error *err);
int worktree_list_config(int git_dir, struct buffer *config_files, struct error *err);
void worktree_free(struct worktree *tree);

/* `path` is relative to the top. A folder's path ends in a slash, and the folder is tracked if it
 * is a submodule or if anything beneath it is tracked. */
bool worktree_tracks(const struct worktree *tree, const char *path);
