/* Tells cheaply whether the code in a session's container has been running, so that the watchdog
 * need not measure an idle container a hundred times a second.
 *
 * The sign of activity is CPU time. A cgroup gives that figure in one read. Without a cgroup every
 * process must be read, which is done seldom, and at once if the host loses memory or disk space.
 */
#pragma once

#include "executor/supervise/container.h"

enum {
    ACTIVITY_TICK_MS = 50, /* how often to ask while the container is idle */
};

/* Start with this struct zeroed. */
struct activity {
    uint64_t cpu_ms;     /* the container's CPU time when it was last found to have run */
    uint64_t checked_ms; /* when that was */
    uint64_t next_check_ms;
    uint64_t active_until_ms;
    uint64_t idle_since_ms; /* or 0 */
    /* These are the least that the host has had in use since it last lost a notable amount. */
    uint64_t host_memory;
    uint64_t host_disk;
};

/* Returns false if the container should be measured now. Only the watchdog's thread may ask. */
bool activity_is_idle(struct activity *activity, struct container *container);
