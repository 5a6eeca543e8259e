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
    struct dir_usage allowed;
    uint64_t quota;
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

enum volume_pace {
    VOLUME_RUNNING, /* gives up soon, and at any folder that its owner cannot read */
    VOLUME_STILL,   /* nothing is writing */
};

/* Returns whether the count was complete. `unnamed` is the size of deleted files held open. */
bool volume_count(struct volume *volume, enum volume_pace pace, uint64_t unnamed);
