/* The free space of the store's disk, and the reserve of it that is kept for receipts and for the
 * rest of the host: a twentieth of the disk, and at most 512 MiB. */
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
/* Measures, and refuses unless `wanted` bytes can be had above the reserve. */
int disk_require(int dir, uint64_t wanted, struct disk *disk, struct error *err);
/* Writes to a file on that disk, and stops at the reserve. */
struct sink disk_sink(int *file);
