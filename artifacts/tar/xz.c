#include "artifacts/tar/xz.h"

#include <lzma.h>
#include <string.h>

#include "base/shared_library.h"
#include "base/units.h"

/* This is twice what `xz -9` uses, and is the same as the largest window that zstd accepts. */
#define MAX_DICTIONARY (128 * MIB)

static struct {
    __typeof__(lzma_stream_decoder) *stream_decoder;
    __typeof__(lzma_code) *code;
    __typeof__(lzma_end) *end;
} lzma;

struct xz_reader {
    struct blob *input;
    lzma_stream stream;
    bool ended;
    uint8_t block[64 * 1024];
};

bool xz_is_compressed(const struct blob *blob)
{
    static const uint8_t magic[] = {0xfd, '7', 'z', 'X', 'Z', 0};
    uint8_t start[sizeof magic];
    struct blob copy = *blob;
    return blob_take(&copy, start, sizeof start) == sizeof start &&
           memcmp(start, magic, sizeof magic) == 0;
}

int xz_open(struct blob *input, struct xz_reader **reader, struct error *err)
{
    /* libarchive depends on this library, so it is in the process already. */
    static struct shared_library library = {.files = "liblzma.so.5\0",
                                            .functions =
                                                "lzma_stream_decoder\0lzma_code\0lzma_end\0",
                                            .table = &lzma};
    if (shared_library_load(&library, err) < 0)
        return error_set(err, ERROR_REFUSED, "cannot load liblzma.so.5; install it");
    struct xz_reader *xz = *reader = calloc(1, sizeof *xz);
    if (!xz)
        return error_memory(err);
    xz->input = input;
    /* The decoder's own state takes less than the extra MiB. */
    return lzma.stream_decoder(&xz->stream, MAX_DICTIONARY + MIB, LZMA_CONCATENATED) == LZMA_OK
               ? 0
               : error_memory(err);
}

static int explain(lzma_ret result, struct error *err)
{
    if (result == LZMA_MEM_ERROR)
        return error_memory(err);
    if (result == LZMA_MEMLIMIT_ERROR)
        return error_set(err, ERROR_INVALID,
                         "its xz dictionary is over the limit of %s; compress it with xz -9 or "
                         "lower",
                         units_size(MAX_DICTIONARY).text);
    return error_set(err, ERROR_DAMAGED, "it is cut short, or its xz data is damaged");
}

ssize_t xz_read(struct xz_reader *reader, void *to, size_t room, struct error *err)
{
    lzma_stream *stream = &reader->stream;
    stream->next_out = to;
    stream->avail_out = room;
    while (!reader->ended && stream->avail_out == room) {
        if (stream->avail_in == 0) {
            ssize_t got = blob_take(reader->input, reader->block, sizeof reader->block);
            if (got < 0)
                return error_errno(err, errno, "cannot read");
            stream->next_in = reader->block;
            stream->avail_in = (size_t)got;
        }
        lzma_ret result = lzma.code(stream, stream->avail_in > 0 ? LZMA_RUN : LZMA_FINISH);
        reader->ended = result == LZMA_STREAM_END;
        if (result != LZMA_OK && !reader->ended)
            return explain(result, err);
    }
    return (ssize_t)(room - stream->avail_out);
}

void xz_close(struct xz_reader *reader)
{
    if (reader)
        lzma.end(&reader->stream);
    free(reader);
}
