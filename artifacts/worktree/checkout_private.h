/* A checkout in progress. checkout.c walks the folders, and checkout_file.c makes their files and
 * links. */
#pragma once

#include <stdatomic.h>

#include "artifacts/worktree/checkout.h"
#include "base/threads.h"

struct walk {
    struct checkout *job;
    atomic_uint_least64_t *entries; /* that this walk and all its branches have met */
    struct buffer path;
    unsigned depth;
    struct store *stores[THREADS_MAX_HANDS]; /* for other threads */

    int top;
    struct digest_set originals; /* of twins */
    struct buffer places;        /* for each, a struct original */
    struct buffer paths;
};

int walk_unwritable(const struct walk *walk, struct error *err);
bool walk_has_right_owner(const struct walk *walk, const struct stat *status);
int walk_set_owner(const struct walk *walk, int dir, const char *name);

/* In both, `found` is what is in the entry's place, with a mode of 0 for nothing. */
int walk_place_file(struct walk *walk, int dir, const struct tree_entry *entry, struct stat *found,
                    struct error *err);
int walk_place_link(struct walk *walk, int dir, const struct tree_entry *entry,
                    const struct stat *found, struct error *err);
