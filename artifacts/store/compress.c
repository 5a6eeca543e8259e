#include "artifacts/store/compress.h"

#include <string.h>

#include "artifacts/store/chunker.h"

enum {
    LEVEL = 3,
    SAMPLE_PIECES = 8,
    PIECE_BYTES = 256,
    /* A sample cannot show that bytes repeat far apart, so a whole chunk is tried now and then. */
    FULL_TRY_EVERY = 16,
};

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->context);
    buffer_free(&compressor->packed);
    *compressor = (struct compressor){0};
}

static bool shrinks(struct compressor *compressor, const void *data, size_t *size)
{
    size_t packed = ZSTD_compressCCtx(compressor->context, compressor->packed.data,
                                      compressor->packed.size, data, *size, LEVEL);
    bool is_smaller = !ZSTD_isError(packed) && packed < *size;
    if (is_smaller)
        *size = packed;
    return is_smaller;
}

/* One incompressible chunk, as of a video, is usually followed by another. So after a miss, a small
 * sample is tried before the whole chunk. */
static bool seems_incompressible(struct compressor *compressor, const char *data, size_t size)
{
    if (size < CHUNK_MIN || compressor->misses % FULL_TRY_EVERY == 0)
        return false;
    char sample[SAMPLE_PIECES][PIECE_BYTES];
    for (size_t i = 0; i < SAMPLE_PIECES; i++)
        memcpy(sample[i], data + (size - PIECE_BYTES) / (SAMPLE_PIECES - 1) * i, PIECE_BYTES);
    return !shrinks(compressor, sample, &(size_t){sizeof sample});
}

const void *compress_chunk(struct compressor *compressor, const void *data, size_t *size)
{
    buffer_truncate(&compressor->packed, 0);
    if (!buffer_extend(&compressor->packed, ZSTD_compressBound(*size)) ||
        (!compressor->context && !(compressor->context = ZSTD_createCCtx()))) {
        compressor_free(compressor);
        return NULL;
    }
    bool is_smaller =
        !seems_incompressible(compressor, data, *size) && shrinks(compressor, data, size);
    compressor->misses = is_smaller ? 0 : compressor->misses + 1;
    return is_smaller ? compressor->packed.data : data;
}
