/* Provides small helpers for unsigned amounts, such as bytes and milliseconds, that are measured
 * while a container runs: the larger or smaller of two amounts, how far one exceeds another, and
 * the disk space that a file occupies. */
#pragma once

#include <stdint.h>

#include "base/os/dir.h"

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Returns how far `a` exceeds `b`, or 0 if it does not. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Returns the disk space that is charged for an entry that will never be sealed. Nothing will read
 * such a file, so its holes are free. */
static inline uint64_t occupied_without_holes(const struct stat *status)
{
    uint64_t occupied = dir_occupied(status);
    return S_ISREG(status->st_mode) ? smaller(occupied, (uint64_t)status->st_blocks * 512)
                                    : occupied;
}
