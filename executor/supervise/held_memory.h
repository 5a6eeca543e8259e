/* Counts the memory that a container holds but that shows in no process's own figures, for hosts
 * that have no memory cgroup: memfds, shared pages that are not mapped in, pipes, sockets, and
 * System V segments, queues and semaphores.
 *
 * Some files of shared memory cannot be measured by an ordinary user, such as one behind a mapping
 * or one in flight on a socket. While the container has any, it is charged with the growth of the
 * host's shared memory that its measured files do not explain, up to the most that they could hold.
 */
#pragma once

#include "executor/supervise/held_files.h"
#include "executor/supervise/init_client.h"

struct held_memory {
    uint64_t kernel;      /* buffers and records, which no process can map */
    uint64_t measured;    /* shared memory, which processes may have mapped too */
    uint64_t estimated;   /* shared memory that could not be measured */
    uint64_t host_shared; /* at the last count */
};

/* For a container whose command has not started. */
struct held_memory held_memory_start(void);
/* Brings `held` up to date. The query's `with_memory` is set by this. */
void held_memory_count(struct held_memory *held, const int views[static INIT_VIEWS],
                       struct held_files_query query);
/* How much the host's shared memory has grown since the last count. This is quick to ask. */
uint64_t held_memory_host_growth(const struct held_memory *held);
