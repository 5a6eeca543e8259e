/* Unpacks a container image from the store into a folder of the cache, which the image's runs share
 * read-only, and removes such folders when they are unused. The folder also gets the generated
 * files and mount points of standard_tree.h.
 *
 * Before each run, the status of every file and folder is compared with a stat cache
 * (artifacts/worktree/stat_cache.h). If anything has changed, the folder is compared with the store
 * and repaired. */
#pragma once

#include "broker/core/broker.h"

#define UNPACKED_NOTE "note" /* the name of the note in an image's folder; see eviction.h */

struct unpacked_image {
    struct buffer path; /* empty if no image is open */
    int lock;
    uint64_t checked_ms; /* when the folder was last checked, by clock_ms */
};

/* Unpacks or checks the image, and keeps its folder from being evicted until unpacked_close. */
int unpacked_open(const struct broker *broker, const struct digest *tree,
                  struct unpacked_image *unpacked, struct error *err);
/* Checks an open image again, unless it was checked a moment ago. A run calls this function after
 * it has waited for its channel. */
int unpacked_recheck(const struct broker *broker, const struct digest *tree,
                     const struct unpacked_image *unpacked, struct error *err);
/* Returns whether the cache may be over its bound. */
bool unpacked_close(struct unpacked_image *unpacked, uint64_t cache_size);

/* Makes the next run read every file of the image, which also finds damage that changed no
 * ctime. */
void unpacked_force_recheck(const struct broker *broker, const struct digest *tree);
/* Removes the unpacked image whose tree has the hex digest `name`, unless a run is using it. */
bool unpacked_remove(const struct broker *broker, const char *name);
/* Removes every unpacked image that is not in the catalog and that no run is using. */
void unpacked_sweep(const struct broker *broker);
