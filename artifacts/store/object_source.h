/* Describes a read-only source of objects outside the database, such as a bundle file. A store
 * handle can read from such a source, so the code for objects, trees and tars works on both. */
#pragma once

#include "artifacts/crypto/digest.h"

/* Where an object's bytes lie in a source. */
struct object_extent {
    uint64_t offset;
    uint64_t size;
};

/* The source need not check an object's bytes, because the reader hashes them. */
struct object_source {
    /* Returns false if the source has no such object. */
    bool (*find)(const void *context, const struct digest *digest, struct object_extent *extent);
    /* Appends `size` bytes, starting at `offset`. */
    int (*read)(const void *context, uint64_t offset, size_t size, struct buffer *to,
                struct error *err);
    /* Gives the size of an artifact and the digest of its records (see artifacts/tar/artifact.h).
     * Returns 1, or 0 if the source has no such artifact. */
    int (*find_artifact)(const void *context, const struct digest *digest, struct digest *records,
                         uint64_t *size, struct error *err);
    const void *context;
};
