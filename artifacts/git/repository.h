/* Recognises git repositories, and lists their config files. For a work tree, it reads which files
 * are tracked, and the ignore rules that apply to the whole work tree, which come from
 * core.excludesFile and info/exclude. Unlike git, this module does not check who owns a repository,
 * since nothing in the repository is ever run. */
#pragma once

#include "artifacts/git/ignore_patterns.h"

/* Whether the folder is the top of a work tree, that is, has a .git that is not empty. */
bool gitrepo_is_work_tree(int dir);
/* Whether the folder is a git directory, which is a .git, a bare repository, or the folder that a
 * .git keeps for a submodule or a linked work tree. */
bool gitrepo_is_git_dir(int dir);

struct gitrepo {
    struct git_index *index;   /* NULL if nothing is tracked */
    struct gitignore excludes; /* core.excludesFile, and then info/exclude */
};

/* The next two functions append to `config_files` as gitconfig_load does. Free `repo` even if
 * opening it fails. */
int gitrepo_open(int top, struct gitrepo **repo, struct buffer *config_files, struct error *err);
int gitrepo_list_config(int git_dir, struct buffer *config_files, struct error *err);
void gitrepo_free(struct gitrepo *repo);

/* `path` is relative to the top. A folder's path ends in a slash, and the folder is tracked if it
 * is a submodule or if anything beneath it is tracked. */
bool gitrepo_tracks(const struct gitrepo *repo, const char *path);
