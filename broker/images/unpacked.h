/* An image as a folder of the cache, with the fittings in it, which its runs share read-only.
 *
 * Looking over thousands of files would cost more than a whole run. So the folder is held against
 * the store when it is made, after a boot, once an hour, when its top changes, and after any doubt;
 * in between it is believed. No run can write to it. */
#pragma once

#include "broker/broker.h"

#define UNPACKED_NOTE "note" /* in its folder; see cache_bound.h */

struct unpacked {
    struct buffer path; /* empty if it is not open */
    int lock;
};

/* The folder stays until it is closed. */
int unpacked_open(const struct broker *broker, const struct digest *tree, struct unpacked *unpacked,
                  struct error *err);
/* Returns whether the cache may be over its bound. */
bool unpacked_close(struct unpacked *unpacked, uint64_t cache_size);

/* Refuses an image that has a link or a file where a container needs a folder. */
int unpacked_check_mount_points(const struct broker *broker, const struct digest *tree,
                                struct error *err);
/* Has the next run look it over. */
void unpacked_doubt(const struct broker *broker, const struct digest *tree);
/* Removes a folder of the cache by its name, unless a run is using it. */
bool unpacked_remove(const struct broker *broker, const char *name);
/* Removes the folders that no name stands for and no run is using. */
void unpacked_sweep(const struct broker *broker);
