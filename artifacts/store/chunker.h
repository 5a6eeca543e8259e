/* Chooses where to cut a file's bytes into chunks, the pieces that the store keeps only once each.
 * A cut depends only on the 64 bytes before it, so an edit changes the chunks around the edit, and
 * two versions of a file share all the others. No signed digest depends on where the cuts fall. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CHUNK_MIN = 32 * 1024,  /* keeps a row's overhead under a percent */
    CHUNK_MAX = 256 * 1024, /* bounds what a one-byte edit can cost */
};

/* Returns the length of the first chunk of `data`, which must hold at least CHUNK_MAX bytes unless
 * the stream ends there. */
size_t chunker_cut(const uint8_t *data, size_t size);
