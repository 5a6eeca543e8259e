/* Decides which of the host's files are taken into the store when the user adds files to a channel
 * with `outseal put`, or gives them to a run as an input. scan.c calls this module for each
 * directory entry while walking the "named path", which is the file or folder that the user gave.
 *
 * The rules are:
 *  - No Outseal store is ever taken.
 *  - In a git work tree, what git ignores and does not track is left out. A nested repository has
 *    its own rules, as it has for git.
 *  - A repository's configuration and logs are taken without their credentials.
 *
 * The named path itself is exempt from the last two rules. If it is a folder that git ignores,
 * everything in it is exempt from the ignore rules too. If a repository cannot be read, the walk
 * fails. */
#pragma once

#include "artifacts/git/ignore_patterns.h"
#include "artifacts/store/store_detect.h"

struct put_filter {
    const struct store *own; /* or NULL */
    struct store_files own_files;
    bool takes_all;             /* only the first rule applies */
    struct buffer path;         /* the current folder's canonical path, ending in a slash */
    struct buffer folders;      /* a record for the current folder, and for those above it */
    size_t above_size;          /* the size of the records for folders above the named path */
    struct buffer config_files; /* the `struct stat` of each configuration file that was read */
};

#define OWNED_PUT_FILTER OWNED(put_filter_free) struct put_filter

void put_filter_free(struct put_filter *filter);

/* Prepares for a walk of the canonical `path`, which the user wrote as `shown`. Set `own` and
 * `takes_all` first, and zero the rest. */
int put_filter_start(struct put_filter *filter, const char *path, const char *shown,
                     struct error *err);

/* The next three functions take an entry of the current folder, or else the named path. */

/* Sets `reason` to why the entry is left out, or to NULL. */
int put_filter_check(struct put_filter *filter, const char *name, const struct stat *status,
                     const char **reason, struct error *err);
/* Returns 1 once the walk is in the open folder, or 0 if that folder is a store. */
int put_filter_enter(struct put_filter *filter, const char *name, int dir, struct error *err);
/* May replace the open `file` by a copy in memory, whose size is then put in `status`. Returns 1 if
 * credentials were removed from that copy. */
int put_filter_clean(struct put_filter *filter, const char *name, int *file, struct stat *status,
                     struct error *err);

void put_filter_leave(struct put_filter *filter);

/* Reads a list of the patterns that the user gave to --exclude. They are written as in .gitignore.
 */
int put_filter_read_excluded(const struct buffer *patterns, struct gitignore *excluded,
                             struct error *err);
/* Returns 1 if a pattern matches the path, either whole or without its first `name_size` bytes,
 * which are the name of the named path. `excluded` may be NULL. */
int put_filter_excludes(struct gitignore *excluded, const char *path, size_t name_size,
                        bool is_folder, struct error *err);
