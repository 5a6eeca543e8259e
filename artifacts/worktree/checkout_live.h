/* Copies stored files into a folder that hostile code is using, such as the outbox of a session.
 * Unlike a checkout, this removes nothing but what is in a new file's way.
 *
 * Each file is written in a separate folder that the code cannot reach, and is then renamed into
 * place. So a reader sees either the old file or the new one, and no link is ever followed. */
#pragma once

#include "artifacts/worktree/checkout.h"

struct live_checkout {
    struct store *store;
    uid_t owner;
    int staging; /* an empty folder on the same file system */
};

/* Adds to `added` what checkout_live would write for `paths`, and to `freed` the files that it
 * would replace. `dir` is -1 for a folder that does not exist yet. */
int checkout_live_measure(struct store *store, const struct digest *paths, int dir,
                          struct dir_usage *added, struct dir_usage *freed, struct error *err);
/* Writes every path of the tree `paths` into `dir`, with the content, mode and time that the path
 * has in the tree `source`. */
int checkout_live(const struct live_checkout *job, const struct digest *paths,
                  const struct digest *source, int dir, struct error *err);
/* Returns whether the path is a regular file with the content and the mode of `file`. */
bool checkout_live_has(int dir, const char *path, const struct tree_entry *file);
/* Removes a path and all that it holds, unless something other than a folder is above it. */
int checkout_live_remove(int dir, const char *path, struct error *err);
