/* Compresses chunks, where that pays. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"

/* Zero it to begin. It belongs to one thread at a time. */
struct compressor {
    ZSTD_CCtx *context;
    struct buffer packed;
    unsigned misses; /* chunks in a row that did not shrink */
};

void compressor_free(struct compressor *compressor);
/* Returns what to store, and its size in `size`: a shorter form, which is good until the next call,
 * or else `data`. Returns NULL if memory has run out. */
const void *compress_chunk(struct compressor *compressor, const void *data, size_t *size);
