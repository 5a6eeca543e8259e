/* Decides which of the host's files a `put` or an input takes, as a walk goes through them.
 *
 *  - No Outseal store is ever taken.
 *  - In a git work tree, what git ignores and does not track is left out. A nested repository has
 *    its own rules, as it has for git.
 *  - A repository's configuration and logs are taken without their credentials.
 *
 * The path that the user named is exempt from the last two rules. If that path is a folder which
 * git ignores, so is all in it. If a repository cannot be read, the walk fails. */
#pragma once

#include "artifacts/store/store_detect.h"

struct host_filter {
    const struct store *own; /* or NULL */
    struct store_files own_files;
    bool takes_all;        /* only the first rule applies */
    struct buffer path;    /* canonical, of the folder that the walk is in, with a last slash */
    struct buffer folders; /* one record for that folder, and for each above it that matters */
    size_t above_size;     /* of the records for the folders above the named path */
    struct buffer config_files; /* the `struct stat` of each configuration file that was read */
};

#define OWNED_HOST_FILTER OWNED(host_filter_free) struct host_filter

void host_filter_free(struct host_filter *filter);

/* Prepares for a walk of the canonical `path`, which the user wrote as `shown`. Set `own` and
 * `takes_all` first, and zero the rest. */
int host_filter_start(struct host_filter *filter, const char *path, const char *shown,
                      struct error *err);

/* The next three take an entry of the folder that the walk is in, or else the named path. */

/* Sets `reason` to why the entry is left out, or to NULL. */
int host_filter_check(struct host_filter *filter, const char *name, const struct stat *status,
                      const char **reason, struct error *err);
/* Returns 1 once the walk is in the open folder, or 0 if that folder is a store. */
int host_filter_enter(struct host_filter *filter, const char *name, int dir, struct error *err);
/* May replace the open `file` by a copy in memory, whose size is then put in `status`. Returns 1 if
 * credentials were removed from that copy. */
int host_filter_clean(struct host_filter *filter, const char *name, int *file, struct stat *status,
                      struct error *err);

void host_filter_leave(struct host_filter *filter);
