/* Declares the internals of a checkout, which writes a stored tree of files to disk (see
 * checkout.h). They are shared between checkout.c, which walks the folders, checkout_file.c, which
 * makes the files and links, and checkout_layer.c, which makes overlayfs's marks for deleted
 * files. */
#pragma once

#include <stdatomic.h>

#include "artifacts/worktree/checkout.h"
#include "base/threads.h"

struct checkout_walk {
    struct checkout *job;
    atomic_uint_least64_t *entries; /* counts the entries of all threads together */
    struct buffer path;
    unsigned depth;
    struct store *stores[THREADS_MAX_WORKERS]; /* for other threads */

    /* The remaining fields are for replacing duplicate files by hard links. */
    int top;
    struct digest_set originals; /* a key for each distinct file */
    struct buffer first_copies;  /* a struct first_copy for each key */
    struct buffer paths;
};

int checkout_write_failed(const struct checkout_walk *walk, struct error *err);
bool checkout_has_right_owner(const struct checkout_walk *walk, const struct stat *status);
int checkout_set_owner(const struct checkout_walk *walk, int dir, const char *name);

/* In both functions, `found` is the status of what now has the entry's name, with a mode of 0 if
 * nothing does. */
int checkout_place_file(struct checkout_walk *walk, int dir, const struct tree_entry *entry,
                        struct stat *found, struct error *err);
int checkout_place_link(struct checkout_walk *walk, int dir, const struct tree_entry *entry,
                        const struct stat *found, struct error *err);

/* The type of an entry that is to be a whiteout on disk. No stored entry has this type. */
#define CHECKOUT_WHITEOUT ((enum node_type)0)

/* Lists the entries that the folder of a layer's `node` has on disk, and makes the folder opaque if
 * the node says so. The names in `on_disk` point into `node`. */
int checkout_read_marks(const struct checkout_walk *walk, int dir, const struct tree *node,
                        struct tree *on_disk, struct error *err);
int checkout_place_whiteout(const struct checkout_walk *walk, int dir, const char *name,
                            const struct stat *found, struct error *err);
