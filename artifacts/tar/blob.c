#include "artifacts/tar/blob.h"

#include "artifacts/tar/libarchive.h"
#include "artifacts/tar/xz.h"
#include "base/units.h"

/* Programs and libraries shrink to about a third. A bomb shrinks a thousandfold. */
#define ALWAYS_ALLOWED (256 * MIB)
#define DEFAULT_MAX_BYTES (32 * GIB)

enum {
    MAX_EXPANSION = 100,
};

void blob_close(struct blob *blob)
{
    fd_close(&blob->fd);
}

ssize_t blob_take(struct blob *left, void *to, size_t room)
{
    size_t wanted = left->size < room ? (size_t)left->size : room;
    errno = ENODATA; /* if the file has shrunk */
    ssize_t got = wanted > 0 ? pread(left->fd, to, wanted, (off_t)left->offset) : 0;
    if (wanted > 0 && got <= 0)
        return -1;
    left->offset += (uint64_t)got;
    left->size -= (uint64_t)got;
    return got;
}

int blob_drain(const struct blob *blob, const struct sink *to, struct error *err)
{
    char block[64 * 1024];
    struct blob left = *blob;
    for (ssize_t got; (got = blob_take(&left, block, sizeof block)) != 0;) {
        if (got < 0)
            return error_errno(err, errno, "cannot read");
        if (sink_write(to, block, (size_t)got, err) < 0)
            return -1;
    }
    return 0;
}

int blob_digest(const struct blob *blob, struct digest *digest, struct error *err)
{
    struct hasher hasher;
    hasher_start(&hasher);
    struct sink sink = hasher_sink(&hasher);
    int result = blob_drain(blob, &sink, err);
    *digest = hasher_finish(&hasher);
    return result;
}

int unpack_limit_check_size(const struct unpack_limit *unpack_limit, uint64_t size,
                            struct error *err)
{
    uint64_t most = unpack_limit->most ?: DEFAULT_MAX_BYTES;
    if (size > most)
        return error_set(err, ERROR_REFUSED, "the image is larger than %s; raise --max-size",
                         units_size(most).text);
    return 0;
}

static int check_expansion(const struct unpack_limit *unpack_limit, uint64_t packed, uint64_t size,
                           struct error *err)
{
    packed =
        unpack_limit->supplied && unpack_limit->supplied < packed ? unpack_limit->supplied : packed;
    if (!unpack_limit->most && size > ALWAYS_ALLOWED && size / MAX_EXPANSION > packed)
        return error_set(err, ERROR_REFUSED,
                         "%s unpack to more than %s, as a decompression bomb would; if the image "
                         "is meant to, give --max-size",
                         units_size(packed).text,
                         units_size(packed * MAX_EXPANSION > ALWAYS_ALLOWED ? packed * MAX_EXPANSION
                                                                            : ALWAYS_ALLOWED)
                             .text);
    return unpack_limit_check_size(unpack_limit, size, err);
}

int unpack_limit_claim(struct unpack_limit *unpack_limit, uint64_t size, struct error *err)
{
    if (unpack_limit_check_size(unpack_limit, size, err) <
        0) /* first, so that the sum cannot wrap */
        return -1;
    unpack_limit->claimed += size;
    return check_expansion(unpack_limit, unpack_limit->packed, unpack_limit->claimed, err);
}

int blob_unreadable(struct archive *archive, struct error *err)
{
    /* libarchive reports some failed allocations as it would a malformed archive. */
    if (errno == ENOMEM)
        return error_memory(err);
    return error_set(err, ERROR_DAMAGED, "it is cut short, or is not a tar (%s)",
                     libarchive.error_string(archive) ?: "it cannot be unpacked");
}

static la_ssize_t on_input(struct archive *archive, void *context, const void **data)
{
    struct unpacker *unpacker = context;
    ssize_t got = unpacker->xz
                      ? xz_read(unpacker->xz, unpacker->block, sizeof unpacker->block,
                                &unpacker->input_failure)
                      : blob_take(&unpacker->left, unpacker->block, sizeof unpacker->block);
    if (got < 0)
        libarchive.set_error(archive, errno, "the file cannot be read");
    *data = unpacker->block;
    return got;
}

static int explain_failure(const struct unpacker *unpacker, struct error *err)
{
    if (!unpacker->input_failure.message[0])
        return blob_unreadable(unpacker->archive, err);
    *err = unpacker->input_failure;
    return -1;
}

int unpacker_open(struct unpacker *unpacker, const struct blob *blob,
                  struct unpack_limit *unpack_limit, struct error *err)
{
    struct archive *archive = unpacker->archive = libarchive_new_reader(err);
    unpacker->left = *blob;
    unpacker->unpack_limit = unpack_limit;
    unpack_limit->packed += blob->size;
    hasher_start(&unpacker->hasher);
    if (!archive)
        return -1;
    if (libarchive.read_support_format_raw(archive) != ARCHIVE_OK ||
        libarchive.read_support_format_empty(archive) != ARCHIVE_OK)
        return error_memory(err);
    int (*const filters[])(struct archive *) = {
        libarchive.read_support_filter_gzip, libarchive.read_support_filter_zstd,
        libarchive.read_support_filter_xz, libarchive.read_support_filter_bzip2};
    /* A warning here means that libarchive would run an external program on the bytes. */
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        if (filters[i](archive) != ARCHIVE_OK)
            return error_set(err, ERROR_REFUSED,
                             "this libarchive lacks gzip, zstd, xz or bzip2; install a full one");

    if (xz_is_compressed(blob) && xz_open(&unpacker->left, &unpacker->xz, err) < 0)
        return -1;
    struct archive_entry *header;
    int result = libarchive.read_open(archive, unpacker, NULL, on_input, NULL);
    result = result ?: libarchive.read_next_header(archive, &header);
    if (result != ARCHIVE_OK && result != ARCHIVE_EOF)
        return explain_failure(unpacker, err);
    unpacker->ended = result == ARCHIVE_EOF;
    int compressions = libarchive.filter_count(archive) - 1 + (unpacker->xz != NULL);
    unpacker->compressed = compressions > 0;
    if (compressions > 1)
        return error_set(err, ERROR_INVALID, "it is compressed twice; unpack it once first");
    return 0;
}

int unpacker_next(struct unpacker *unpacker, struct piece *piece, struct error *err)
{
    *piece = (struct piece){0};
    la_int64_t offset;
    int result = unpacker->ended ? ARCHIVE_EOF
                                 : libarchive.read_data_block(unpacker->archive, &piece->data,
                                                              &piece->size, &offset);
    unpacker->ended = result == ARCHIVE_EOF;
    if (result != ARCHIVE_OK)
        return unpacker->ended ? 0 : explain_failure(unpacker, err);
    hasher_add(&unpacker->hasher, piece->data, piece->size);
    /* The output is compared with the input read so far, so that a large bomb is found as soon as a
     * small one would be. */
    struct unpack_limit *unpack_limit = unpacker->unpack_limit;
    unpack_limit->streamed += piece->size;
    uint64_t read = unpack_limit->packed - unpacker->left.size;
    return check_expansion(unpack_limit, read, unpack_limit->streamed, err) < 0 ? -1 : 1;
}

int unpacker_drain(struct unpacker *unpacker, const struct sink *to, struct error *err)
{
    struct piece piece;
    int more;
    while ((more = unpacker_next(unpacker, &piece, err)) > 0)
        if (sink_write(to, piece.data, piece.size, err) < 0)
            return -1;
    return more;
}

void unpacker_close(struct unpacker *unpacker)
{
    libarchive_free(TAKE(unpacker->archive));
    xz_close(TAKE(unpacker->xz));
}
