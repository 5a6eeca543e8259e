/* Content-defined chunking: a cut depends only on the 64 bytes before it, so an edit changes the
 * chunks around it and no others. No signed digest depends on where the cuts fall. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CHUNK_MIN = 32 * 1024,  /* keeps a row's overhead under a percent */
    CHUNK_MAX = 256 * 1024, /* bounds what a one-byte edit can cost */
};

/* The length of the first chunk of `data`, which holds CHUNK_MAX bytes or the end of a stream. */
size_t chunker_cut(const uint8_t *data, size_t size);
