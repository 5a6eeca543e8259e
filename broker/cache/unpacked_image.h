/* An image as a folder of the cache, with the fittings in it, which its runs share read-only.
 *
 * Before each run, the status of every file and folder is compared with an index
 * (artifacts/worktree/stat_cache.h). If any has changed, the folder is compared with the store and
 * repaired. No run can write to it. */
#pragma once

#include "broker/core/broker.h"

#define UNPACKED_NOTE "note" /* in its folder; see eviction.h */

struct unpacked {
    struct buffer path; /* empty if it is not open */
    int lock;
    uint64_t checked_ms; /* by clock_ms */
};

/* The folder stays until it is closed. */
int unpacked_open(const struct broker *broker, const struct digest *tree, struct unpacked *unpacked,
                  struct error *err);
/* Checks an open folder again, unless that was done a moment ago. A run calls this after it has
 * waited for its channel. */
int unpacked_recheck(const struct broker *broker, const struct digest *tree,
                     const struct unpacked *unpacked, struct error *err);
/* Returns whether the cache may be over its bound. */
bool unpacked_close(struct unpacked *unpacked, uint64_t cache_size);

/* Refuses an image that has a link or a file where a container needs a folder. */
int unpacked_check_mount_points(const struct broker *broker, const struct digest *tree,
                                struct error *err);
/* Has the next run read every file of it, which also finds damage that moved no ctime. */
void unpacked_doubt(const struct broker *broker, const struct digest *tree);
/* Removes a folder of the cache by its name, unless a run is using it. */
bool unpacked_remove(const struct broker *broker, const char *name);
/* Removes the folders that no name stands for and no run is using. */
void unpacked_sweep(const struct broker *broker);
