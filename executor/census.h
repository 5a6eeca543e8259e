/* What a container's processes hold, read from its own /proc. Processes come and go meanwhile, so
 * every figure is a best effort and none can fail. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct census {
    uint64_t cpu_ms;
    /* Together, all that the kernel could not simply drop. Page cache is left out. */
    uint64_t own_memory;
    uint64_t shared_memory;
};

/* The quick figure counts a shared page once for each process. The exact one shares it out. */
struct census census_take(int proc, bool exact);

/* Files that have no name, and so are in no folder to be counted. */
struct unnamed {
    uint64_t on_volume; /* by dir_occupied */
    uint64_t in_memory; /* memfds */
};

struct unnamed census_unnamed(int proc, dev_t volume);
/* `table` is the container's /proc/sysvipc/shm. */
uint64_t census_segments(int table);
