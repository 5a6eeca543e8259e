/* Measures whether a container is over its disk quota, or has used the reserve that the disk must
 * keep free, so that the caller can end the container. The quota applies to the container's
 * "volume", which is its working folder (the outbox), home folder, changes to the image and scratch
 * space together. It bounds the disk space that the files occupy, and also the apparent size of the
 * files that will be saved after the run. There are also fixed limits on directory entries, folder
 * depth and link targets.
 *
 * Walking the volume to add up its files is slow, while asking the file system for its free space
 * is quick. So this module polls the free space, and walks the volume when the free space has
 * dropped far enough that the quota could have been exceeded. */
#pragma once

#include "base/os/disk.h"
#include "executor/engine.h"

struct disk_usage {
    const struct container_spec *spec;
    int dir;
    dev_t device;
    struct dir_usage allowed; /* the quota, or the usage at the start if that is more */
    /* Each tree is also held to the quota by itself, or to its own usage at the start. */
    struct dir_usage allowed_in_tree[WORKSPACE_TREE_COUNT];
    struct dir_usage used;  /* at the last count */
    uint64_t holes;         /* the part of `used.occupied` that is holes in files */
    struct dir_usage lost;  /* free space and inodes that the disk has lost since that count */
    struct disk disk;       /* at the last poll */
    uint64_t room_at_start; /* the disk's free bytes above its reserve */
    bool nothing_to_free;   /* The last attempt to make room fell short. */
    char excess[256];       /* a message that says which limit was exceeded, or empty */
};

/* Refuses if the disk is below its reserve, and no room can be made. */
int disk_usage_open(struct disk_usage *quota, const struct container_spec *spec, struct error *err);
void disk_usage_close(struct disk_usage *quota);

/* Measures the disk, and returns whether it is time to count. */
bool disk_usage_poll(struct disk_usage *quota);
/* Returns whether `bytes` more would fit, within the quota and above the disk's reserve. The
 * answer is exact only just after a count. */
bool disk_usage_can_take(const struct disk_usage *quota, uint64_t bytes);
/* Returns whether the last poll found the disk so full that the spec's `make_room` should be
 * called. */
bool disk_usage_wants_room(const struct disk_usage *quota);
/* Calls `make_room` until there is enough room, and returns whether there is. This function changes
 * nothing in `quota`, so it may run on another thread. */
bool disk_usage_make_room(const struct disk_usage *quota);
/* Returns whether the last poll found the disk below its reserve of space or of inodes. */
bool disk_usage_is_at_reserve(const struct disk_usage *quota);
/* Records an excess if the disk is at its reserve. */
void disk_usage_check_reserve(struct disk_usage *quota);

/* In the next two functions, `deleted_bytes` is the size of the deleted files that the container
 * holds open. */

/* Counts the volume while nothing writes to it, and returns whether the count was complete. */
bool disk_usage_count(struct disk_usage *quota, const struct stat_tree *stat_tree,
                      uint64_t deleted_bytes);
/* Counts the volume while the command runs. Files move during such a count, so a true result is
 * only a reason to count again with the container paused. Every few milliseconds the count calls
 * `keep_going`, and gives up if that returns false. */
bool disk_usage_seems_over(const struct disk_usage *quota, uint64_t deleted_bytes,
                           bool (*keep_going)(void *), void *context);
/* Counts the trees in order, once no process is left, and returns how many of them fit together. If
 * a tree does not fit, that replaces any other excess. */
unsigned disk_usage_trees_that_fit(struct disk_usage *quota, const struct stat_tree *stat_tree);
/* Returns whether the outbox has grown by more than the room that the disk had at the start. */
bool disk_usage_has_filled_disk(const struct disk_usage *quota, const struct stat_tree *stat_tree);
