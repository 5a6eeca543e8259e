/* From files on disk to a stored tree. Links are recorded and never followed, and what has no place
 * in a state (FIFOs, sockets, devices, attributes, setuid bits) is listed as skipped. */
#pragma once

#include "artifacts/tar/speculative_tar.h"
#include "artifacts/tree/skipped.h"
#include "artifacts/worktree/secret_filter.h"
#include "base/os/parallel_stat.h"

/* Is given each entry of a host path, a folder before its contents. `file` is a file's content, and
 * -1 for the other types. No entry has a digest. */
struct scan_visitor {
    int (*visit)(void *context, const char *path, const struct tree_entry *entry, int file,
                 struct error *err);
    void *context;
};

struct scan {
    struct store *store;
    struct skipped *skipped;
    struct speculative_tar *speculative_tar; /* optional: is told of what seems to have changed */

    /* These two are for a host path. */
    bool takes_all;              /* git's ignored files and credentials are taken too */
    struct scan_visitor visitor; /* if `store` is NULL, this gets the entries instead */

    /* The rest is for an outbox. */
    const struct stat_tree *stat_tree;
    struct stat_cache *known; /* files that are not read */
    struct stat_cache *seen;  /* gets a record of every file that is now as the state says */
    const struct secret_filter
        *secret_filter;     /* its parent state is held, and is what was checked out */
    struct dir_usage usage; /* the result: what the state holds */
};

/* Stores an outbox that no process is using, making readable whatever its code locked away. What
 * the secret filter finds a secret in is skipped, and the parent's file or link stays in its place.
 */
int scan_outbox(struct scan *scan, int dir, struct digest *state, struct error *err);

/* Stores what host_filter.h takes of a file or folder of the caller's, changing nothing in it. If
 * `path` itself is a link, it is followed. The item is called `name`, and an empty name means a
 * folder's contents. */
int scan_host_path(struct scan *scan, const char *path, const char *name, struct tree_item *item,
                   struct error *err);
