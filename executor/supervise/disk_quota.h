/* Holds a job's volume to its quota, and keeps a reserve of the disk free.
 *
 * The quota bounds both the apparent size of the files and the disk space that they occupy. There
 * are also fixed limits on entries, depth and link targets.
 *
 * Counting a tree is slow and asking the file system for its free space is not. So the watchdog
 * polls the latter, and counts when enough has gone that the quota could have been passed. */
#pragma once

#include "base/os/disk.h"
#include "executor/engine.h"

struct disk_quota {
    const struct container_spec *spec;
    int dir;
    dev_t device;
    struct dir_usage allowed; /* the quota, or what the job started with if that is more */
    struct dir_usage used;    /* at the last count */
    struct dir_usage lost;    /* by the whole file system, since then */
    struct disk disk;         /* at the last poll */
    uint64_t room_at_start;   /* on the disk, above its reserve */
    bool nothing_to_free;     /* the last attempt to make room fell short */
    char excess[256];         /* what went over, or empty */
};

/* Refuses if the disk is below its reserve, and no room can be made. */
int disk_quota_open(struct disk_quota *quota, const struct container_spec *spec, struct error *err);
void disk_quota_close(struct disk_quota *quota);

/* Measures the disk, and returns whether it is time to count. */
bool disk_quota_poll(struct disk_quota *quota);
/* Whether the last poll found the disk so full that the job's `make_room` should be called. */
bool disk_quota_wants_room(const struct disk_quota *quota);
/* Calls `make_room` until there is enough, and returns whether there is. This changes nothing in
 * `quota`, so it may run on another thread. */
bool disk_quota_make_room(const struct disk_quota *quota);
/* Whether the last poll found the disk below its reserve of space or of inodes. */
bool disk_quota_is_at_reserve(const struct disk_quota *quota);
/* Records an excess if the disk is at its reserve. */
void disk_quota_check_reserve(struct disk_quota *quota);

/* In the next two, `deleted_bytes` is the size of the deleted files that the job holds open. */

/* Counts while nothing is writing, and returns whether the count was complete. */
bool disk_quota_count(struct disk_quota *quota, const struct stat_tree *stat_tree,
                      uint64_t deleted_bytes);
/* Counts while the job runs. Files move meanwhile, so this is only grounds for a real count. Every
 * few milliseconds it calls `keep_going`, and gives up if that returns false. */
bool disk_quota_seems_over(const struct disk_quota *quota, uint64_t deleted_bytes,
                           bool (*keep_going)(void *), void *context);
/* Counts the outbox alone, once no process is left. If the outbox is over a limit by itself, that
 * replaces any other excess. */
bool disk_quota_outbox_fits(struct disk_quota *quota, const struct stat_tree *stat_tree);
/* Whether the outbox has grown by more than the room that the disk had when the job started. */
bool disk_quota_has_filled_disk(const struct disk_quota *quota, const struct stat_tree *stat_tree);
