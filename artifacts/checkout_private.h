/* A checkout in progress. checkout.c walks the folders, and checkout_file.c makes their files and
 * links. */
#pragma once

#include "artifacts/checkout.h"
#include "base/threads.h"

struct walk {
    struct checkout *job;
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

/* Makes a new file, and gives its status. It changes nothing in the walk, so any thread may. */
int walk_write_file(const struct walk *walk, struct store *store, int dir,
                    const struct tree_entry *entry, struct stat *status, struct error *err);
void walk_count_file(struct walk *walk, const struct tree_entry *entry, const struct stat *status);

/* In both, `found` is what is in the entry's place, with a mode of 0 for nothing. */
int walk_place_file(struct walk *walk, int dir, const struct tree_entry *entry, struct stat *found,
                    struct error *err);
int walk_place_link(struct walk *walk, int dir, const struct tree_entry *entry,
                    const struct stat *found, struct error *err);
