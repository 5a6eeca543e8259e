/* From a stored tree to files on disk.
 *
 * A checkout makes a folder equal to a tree, whatever the folder held. It keeps a file only if it
 * is exactly what a fresh copy would be, so a warm folder, an empty one and one edited by hand all
 * end the same. Nothing else may be writing there, and no link is followed. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "artifacts/tree/tree.h"
#include "artifacts/worktree/stat_cache.h"
#include "base/os/dir.h"

#define CHECKOUT_SAME_OWNER ((uid_t)-1)

struct checkout {
    struct store *store;
    uid_t owner;              /* user and group of all that is made, or CHECKOUT_SAME_OWNER */
    struct stat_cache *known; /* optional: spares reading the files and folders that it lists */
    struct stat_cache *seen;  /* optional: gets a record of every file and folder */
    struct skipped *unsafe;   /* if set, links that may lead outside go here and are not made */
    /* For a folder that nothing will write to: files that are the same in all but name become hard
     * links, as they mostly were. BusyBox would otherwise take 400 times its size. */
    bool links_twins;
    bool keeps_times;       /* of the folders and links that are right already, which are otherwise
                               renewed */
    bool keeps_reserve;     /* it stops at the disk's */
    bool never_forks;       /* the process does not, on any thread */
    struct dir_usage usage; /* the result: what the folder now holds */
};

/* The mode and owner of `dir` itself are the caller's business. */
int checkout_tree(struct checkout *checkout, const struct digest *root, int dir, struct error *err);
/* The same, for a tree of this one entry. */
int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err);

/* Whether a link in a folder `depth` below the top surely stays beneath the top. */
bool checkout_link_is_safe(const char *target, unsigned depth);
