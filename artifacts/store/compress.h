/* Compresses chunks, which are the pieces in which files are stored, with zstd. A chunk that does
 * not shrink is left as it is. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"

/* A compressor starts zeroed, and is used by one thread at a time. */
struct compressor {
    ZSTD_CCtx *context;
    struct buffer packed;
    unsigned misses; /* chunks in a row that did not shrink */
};

void compressor_free(struct compressor *compressor);
/* Returns the bytes to store, and puts their size in `size`. They are either a compressed form,
 * which is valid until the next call, or `data` itself. Returns NULL if memory has run out. */
const void *compress_chunk(struct compressor *compressor, const void *data, size_t *size);
