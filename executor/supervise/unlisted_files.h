/* Measures the files that a container's processes hold but that no folder lists, so that they count
 * towards the disk and memory limits. They are deleted files, memfds, pipes, and the files behind
 * shared anonymous mappings. Each file is counted once, however many descriptors or mappings lead
 * to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct unlisted_files {
    uint64_t on_volume;     /* the disk space of deleted files on the volume */
    uint64_t shared_memory; /* in the files that could be measured */
    /* The most shared memory that the other files could hold, or INT64_MAX if there is no bound. */
    uint64_t unmeasured_bound;
    uint64_t kernel_memory; /* pipe buffers, and the records of files and mappings */
};

struct unlisted_files_query {
    int proc; /* the container's /proc */
    dev_t volume;
    bool with_memory; /* If this is false, only `on_volume` is counted. */
    /* This optional function is called every few milliseconds. The count gives up if it returns
     * false. */
    bool (*keep_going)(void *context);
    void *context;
};

struct unlisted_files unlisted_files_count(const struct unlisted_files_query *query);
