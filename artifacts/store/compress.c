#include "artifacts/store/compress.h"

#include <string.h>

#include "artifacts/store/chunker.h"

enum {
    LEVEL = 3,
    SAMPLE_PIECES = 8,
    PIECE_BYTES = 256,
    /* A sample cannot show that bytes repeat far apart, so it is not always believed. */
    FULL_TRY_EVERY = 16,
};

void squeezer_free(struct squeezer *squeezer)
{
    ZSTD_freeCCtx(squeezer->context);
    buffer_free(&squeezer->packed);
    *squeezer = (struct squeezer){0};
}

static bool shrinks(struct squeezer *squeezer, const void *data, size_t *size)
{
    size_t packed = ZSTD_compressCCtx(squeezer->context, squeezer->packed.data,
                                      squeezer->packed.size, data, *size, LEVEL);
    bool pays = !ZSTD_isError(packed) && packed < *size;
    if (pays)
        *size = packed;
    return pays;
}

/* After one chunk of a video or an archive, the next is most likely another. */
static bool seems_hopeless(struct squeezer *squeezer, const char *data, size_t size)
{
    if (size < CHUNK_MIN || squeezer->misses % FULL_TRY_EVERY == 0)
        return false;
    char sample[SAMPLE_PIECES][PIECE_BYTES];
    for (size_t i = 0; i < SAMPLE_PIECES; i++)
        memcpy(sample[i], data + (size - PIECE_BYTES) / (SAMPLE_PIECES - 1) * i, PIECE_BYTES);
    return !shrinks(squeezer, sample, &(size_t){sizeof sample});
}

const void *squeeze(struct squeezer *squeezer, const void *data, size_t *size)
{
    buffer_truncate(&squeezer->packed, 0);
    if (!buffer_extend(&squeezer->packed, ZSTD_compressBound(*size)) ||
        (!squeezer->context && !(squeezer->context = ZSTD_createCCtx()))) {
        squeezer_free(squeezer);
        return NULL;
    }
    bool pays = !seems_hopeless(squeezer, data, *size) && shrinks(squeezer, data, size);
    squeezer->misses = pays ? 0 : squeezer->misses + 1;
    return pays ? squeezer->packed.data : data;
}
