/* Walks files on disk and stores them as a tree. The files are either those that a run left in its
 * container, or a path that the user named on the host. Links are recorded and never followed.
 * Whatever a tree cannot hold (FIFOs, sockets, devices, extended attributes and setuid bits) is
 * listed as skipped, and so is whatever secret_filter.h or put_filter.h keeps out. */
#pragma once

#include "artifacts/git/ignore_patterns.h"
#include "artifacts/tar/speculative_tar.h"
#include "artifacts/tree/skipped.h"
#include "artifacts/worktree/secret_filter.h"
#include "base/os/parallel_stat.h"

/* A visitor is given each entry of a host path, and gets a folder before its contents. `file` is a
 * file's open content, and is -1 for the other types. No entry has a digest. */
struct scan_visitor {
    int (*visit)(void *context, const char *path, const struct tree_entry *entry, int file,
                 struct error *err);
    void *context;
};

/* Describes the scan of a folder whose processes are only paused, and might be running. Such a scan
 * stores exactly the bytes that it hashed and searched for secrets, or it fails. */
struct live_scan {
    uint64_t most_bytes; /* The scan fails rather than read more than this. */
    int copy_dir;        /* a folder, out of the code's reach, for temporary copies */
};

struct scan {
    struct store *store;
    struct skipped *skipped;
    struct speculative_tar *speculative_tar; /* optional: gets the entries that seem changed */

    /* The next three fields are for scan_host_path. */
    struct gitignore *excluded;  /* see put_filter_excludes */
    bool takes_all;              /* git's ignored files and credentials are taken too */
    struct scan_visitor visitor; /* if `store` is NULL, this gets the entries instead */

    /* The remaining fields are for scan_outbox. */
    const struct stat_tree *stat_tree;
    struct stat_cache *known; /* files whose digests are known without reading them */
    struct stat_cache *seen;  /* gets a record of every file that is now as the state says */
    /* The filter's parent state must be held, and must be the state that was checked out. */
    const struct secret_filter *secret_filter;
    /* If this is set, the folder is the upper layer of an overlay on this tree, and is stored as a
     * layer (artifacts/tree/tree_layer.h). A file that is named like a whiteout is skipped. */
    const struct digest *lower;
    bool allows_mark_names; /* stores such a file after all; see checkout.h */
    /* This lists paths that are left out while they are empty, or is NULL. */
    const struct buffer *mount_points;
    const struct live_scan *live; /* or NULL, if no process is using the folder */
    struct dir_usage usage;       /* the result: what the state holds */
};

/* Stores an outbox. Files and folders that the code left unreadable are
 * made readable. An entry that contains a secret is skipped, and the parent's file or link stays in
 * its place. */
int scan_outbox(struct scan *scan, int dir, struct digest *state, struct error *err);

/* Stores one of the caller's files or folders, filtered as put_filter.h describes, and changes
 * nothing in it. If `path` itself is a link, it is followed. The item is called `name`, and an
 * empty name stands for a folder's contents. Returns 1, or 0 if the path itself is excluded. */
int scan_host_path(struct scan *scan, const char *path, const char *name, struct tree_item *item,
                   struct error *err);
