/* Measures a disk's free space, and stops large writes before they fill the disk. A reserve is left
 * free so that a run's result can still be recorded, and for the rest of the host. It is a
 * twentieth of the disk, and at most 512 MiB. */
#pragma once

#include <stdint.h>

#include "base/io.h"

struct disk {
    uint64_t free_bytes;
    uint64_t reserve_bytes;
    uint64_t free_inodes;
    uint64_t reserve_inodes;
};

int disk_measure(int dir, struct disk *disk, struct error *err);
/* Measures the disk, and fails unless `wanted` bytes are free beyond the reserve. */
int disk_require(int dir, uint64_t wanted, struct disk *disk, struct error *err);
/* Returns a sink that writes to a file, and fails rather than use the reserve of the file's
 * disk. */
struct sink disk_sink(int *file);
