/* Reads a blob, which is a range of bytes in a file, such as an image's layer. A blob can be read
 * as it is, or decompressed within limits that stop a decompression bomb. */
#pragma once

#include <archive.h>

#include "artifacts/store/object.h"

struct blob {
    int fd;
    uint64_t offset;
    uint64_t size;
};

#define OWNED_BLOB OWNED(blob_close) struct blob

void blob_close(struct blob *blob);
/* Reads from the front of a blob, and shortens the blob. Returns the number of bytes, or -1 with
 * errno set. */
ssize_t blob_take(struct blob *left, void *to, size_t room);
int blob_drain(const struct blob *blob, const struct sink *to, struct error *err);
int blob_digest(const struct blob *blob, struct digest *digest, struct error *err);

/* Limits how much an image or an upload may unpack to. The limit is `most` if that is set.
 * Otherwise it is 32 GiB, and beyond 256 MiB at most 100 times the packed size. */
struct unpack_limit {
    uint64_t most;
    uint64_t supplied; /* the size of the file that holds all the blobs, or 0 */
    uint64_t packed;   /* the total size of the blobs that have been opened */
    uint64_t streamed; /* the bytes that have come out of those blobs */
    uint64_t claimed;  /* the total size of the files, including the holes of sparse ones */
};

/* Checks a size against the absolute limit only, for bytes that are not unpacked. */
int unpack_limit_check_size(const struct unpack_limit *unpack_limit, uint64_t size,
                            struct error *err);
/* Counts a file against the limit before the file is read. */
int unpack_limit_claim(struct unpack_limit *unpack_limit, uint64_t size, struct error *err);

/* An unpacker decompresses gzip, zstd, xz or bzip2, passes other bytes through, and hashes its
 * output. It starts zeroed. */
struct unpacker {
    struct archive *archive;
    struct blob left;
    struct xz_reader *xz;       /* if this is set, libarchive is given its output */
    struct error input_failure; /* why the input failed, if this has a message */
    struct unpack_limit *unpack_limit;
    struct hasher hasher;
    bool compressed;
    bool ended;
    char block[64 * 1024];
};

#define OWNED_UNPACKER OWNED(unpacker_close) struct unpacker

int unpacker_open(struct unpacker *unpacker, const struct blob *blob,
                  struct unpack_limit *unpack_limit, struct error *err);
/* Returns 1 with the next piece, or 0 at the end. */
int unpacker_next(struct unpacker *unpacker, struct piece *piece, struct error *err);
int unpacker_drain(struct unpacker *unpacker, const struct sink *to, struct error *err);
void unpacker_close(struct unpacker *unpacker);

/* Fails with the message of a libarchive reader that has failed. */
int blob_unreadable(struct archive *archive, struct error *err);
