/* A stretch of a file, read as it is or through its compression. */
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
/* Reads from the front of a blob, and shortens it. Fails with errno set. */
ssize_t blob_take(struct blob *left, void *to, size_t room);
int blob_pour(const struct blob *blob, const struct sink *to, struct error *err);
int blob_digest(const struct blob *blob, struct digest *digest, struct error *err);

/* How much an image may unpack to: `most` if that is set, and otherwise what no honest image of its
 * packed size passes. */
struct allowance {
    uint64_t most;
    uint64_t supplied; /* the size of the file that all of it is in, if there is one */
    uint64_t packed;   /* of the blobs that have been opened */
    uint64_t streamed; /* what has come out of them */
    uint64_t claimed;  /* the sizes of its files, which a sparse one does not stream */
};

/* For bytes that are not unpacked. */
int allowance_check_size(const struct allowance *allowance, uint64_t size, struct error *err);
/* For a file, before it is read. */
int allowance_claim(struct allowance *allowance, uint64_t size, struct error *err);

/* Undoes gzip, zstd, xz or bzip2, or none, and hashes what comes out. Zero it to begin with. */
struct unpacker {
    struct archive *archive;
    struct blob left;
    struct xz_reader *xz;       /* or NULL. If it is set, libarchive gets what comes out of it */
    struct error input_failure; /* why libarchive could be given no more, if it has a message */
    struct allowance *allowance;
    struct hasher hasher;
    bool compressed;
    bool ended;
    char block[64 * 1024];
};

#define OWNED_UNPACKER OWNED(unpacker_close) struct unpacker

int unpacker_open(struct unpacker *unpacker, const struct blob *blob, struct allowance *allowance,
                  struct error *err);
/* Returns 1, or 0 at the end. */
int unpacker_next(struct unpacker *unpacker, struct piece *piece, struct error *err);
int unpacker_pour(struct unpacker *unpacker, const struct sink *to, struct error *err);
void unpacker_close(struct unpacker *unpacker);

/* For a reader of libarchive's that has failed. */
int blob_unreadable(struct archive *archive, struct error *err);
