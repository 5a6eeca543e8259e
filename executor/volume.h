/* The quota of a job's volume: apparent bytes, entries and depth, and a reserve of free disk.
 *
 * Counting a tree is slow and asking the file system for its free space is not. So the watchdog
 * polls the latter, and counts when enough has gone that the quota could have been passed. */
#pragma once

#include "base/disk.h"
#include "executor/engine.h"

struct volume {
    int dir;
    dev_t device;
    uint64_t quota;
    uint64_t allowed;      /* the quota, or what the job started with if that is more */
    struct dir_usage used; /* at the last count */
    struct dir_usage lost; /* by the whole file system, since then */
    struct disk disk;      /* at the last poll */
    char excess[256];      /* what went over, or empty */
};

/* Refuses if the disk is below its reserve already. */
int volume_open(struct volume *volume, const struct job *job, struct error *err);
void volume_close(struct volume *volume);

/* Checks the reserve, and returns whether it is time to count. */
bool volume_poll(struct volume *volume);

/* In both, `unnamed` is the size of the deleted files that the job holds open. */

/* Counts while nothing is writing, and returns whether the count was complete. */
bool volume_count(struct volume *volume, const struct survey *survey, uint64_t unnamed);
/* Counts while the job runs. Files move meanwhile, so this is only grounds for a real count. Every
 * few milliseconds it calls `meanwhile`, and gives up if that returns false. */
bool volume_seems_over(const struct volume *volume, uint64_t unnamed, bool (*meanwhile)(void *),
                       void *context);
