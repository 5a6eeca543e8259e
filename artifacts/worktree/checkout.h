/* Writes a stored tree to a folder on disk.
 *
 * A checkout makes the folder equal to the tree, whatever the folder held. It keeps an existing
 * file only if that file is exactly what a fresh copy would be, so a cached folder, an empty folder
 * and a folder edited by hand all end the same. Nothing else may be writing to the folder, and no
 * link is followed. */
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
    /* Files that differ only in name become hard links to one file, as they mostly were originally.
     * A BusyBox image would otherwise take 400 times its size. Set this only for a folder that
     * nothing will write to. */
    bool links_duplicates;
    /* Folders and links that are already correct keep their times, which are otherwise set to
     * now. */
    bool keeps_times;
    /* The tree is a layer (artifacts/tree/tree_layer.h), and the folder becomes the same layer for
     * an overlay file system. */
    bool is_layer;
    /* The layer is at times a plain folder, so it may have ordinary files with the names of marks.
     * A mark that makes no sense any more is left out. */
    bool allows_mark_names;
    bool keeps_reserve;     /* fail rather than use the disk's reserve */
    bool never_forks;       /* a promise that no thread forks during the checkout */
    struct dir_usage usage; /* the result: what the folder now holds */
};

/* The mode and owner of `dir` itself are not changed. */
int checkout_tree(struct checkout *checkout, const struct digest *root, int dir, struct error *err);
/* Checks out a tree that has only this one entry. */
int checkout_entry(struct checkout *checkout, const struct tree_entry *entry, int dir,
                   struct error *err);

/* Whether a link in a folder `depth` below the top surely stays beneath the top. */
bool checkout_link_is_safe(const char *target, unsigned depth);
