/* Counts the memory that a container holds but that shows in no process's own figures, for hosts
 * that have no memory cgroup. That memory is in memfds, shared pages that are not mapped, pipes,
 * sockets, and System V segments, queues and semaphores.
 *
 * An ordinary user cannot measure some shared-memory files, such as a file that is held only by a
 * mapping, or whose descriptor is being passed over a socket. While a container has such files,
 * their size is estimated. The estimate is the growth of the whole host's shared memory, minus the
 * growth of the container's shared memory that can be measured. The estimate never exceeds the most
 * that the unmeasured files could hold. */
#pragma once

#include "executor/supervise/init_client.h"
#include "executor/supervise/unlisted_files.h"

struct kernel_memory {
    uint64_t kernel;      /* buffers and records, which no process can map */
    uint64_t measured;    /* shared memory, which processes may have mapped too */
    uint64_t estimated;   /* shared memory that could not be measured */
    uint64_t host_shared; /* the host's shared memory at the last count */
};

/* Returns the starting figures. Call this function before the command starts. */
struct kernel_memory kernel_memory_start(void);
/* Brings `held` up to date. The query's `with_memory` is ignored. */
void kernel_memory_count(struct kernel_memory *held, const int views[static INIT_VIEWS],
                         struct unlisted_files_query query);
/* Returns how much the host's shared memory has grown since the last count. This call is quick. */
uint64_t kernel_memory_host_growth(const struct kernel_memory *held);
