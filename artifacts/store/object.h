/* Reads and writes objects. An object is a sequence of bytes of any length, addressed by its plain
 * SHA-256, and is never held whole in memory.
 *
 * An object that fits in one chunk is stored as that chunk. A longer object is stored as a list of
 * chunk digests. The list is an object too, so a large file shares most of its list with its
 * earlier versions. */
#pragma once

#include "artifacts/crypto/digest.h"
#include "artifacts/store/store.h"

struct object {
    struct digest digest;
    uint64_t size;
};

/* Stores an object that arrives in pieces. Set `store`, optionally set `tee`, and zero the rest. */
struct object_writer {
    struct store *store;
    const struct sink *tee; /* gets the same bytes, perhaps on another thread */
    struct buffer pending;
    size_t hashed; /* how many of the pending bytes have been hashed */
    uint64_t size;
    struct hasher whole;
    struct object_writer *list;
};

#define OWNED_WRITER OWNED(object_writer_free) struct object_writer

void object_writer_free(struct object_writer *writer);
int object_write(struct object_writer *writer, const void *data, size_t size, struct error *err);
int object_finish(struct object_writer *writer, struct object *object, struct error *err);
struct sink object_sink(struct object_writer *writer);

int object_put(struct store *store, const void *data, size_t size, struct object *object,
               struct error *err);
/* Hashes and stores the same bytes, in one read of `fd`. */
int object_put_file(struct store *store, int fd, uint64_t limit, struct object *object,
                    struct error *err);

/* Reads an object in pieces. Each chunk is checked before it is returned, and the whole object is
 * checked before its last chunk is returned. A missing object is damage, with the code ENOENT. An
 * object source has no chunks, so bytes from a source can be trusted only once the object has been
 * read to its end. */
struct object_reader;

#define OWNED_READER OWNED(object_reader_close) struct object_reader

int object_open(struct store *store, const struct digest *digest, struct object_reader **reader,
                struct error *err);
void object_reader_close(struct object_reader **reader);
/* Returns 1, or 0 if the object is missing. The look-up is not recorded by store_record_opens. */
int object_exists(struct store *store, const struct digest *digest, struct error *err);
/* Returns how many bytes have not been read yet. */
uint64_t object_left(const struct object_reader *reader);

/* A piece's bytes are valid until the next call on the reader that gave it. */
struct piece {
    const void *data;
    size_t size;
};

/* Returns 1 with the next piece, or 0 at the end. */
int object_next(struct object_reader *reader, struct piece *piece, struct error *err);
/* Writes the rest of the object to `to`. If `to` is NULL, the bytes are only checked. */
int object_drain(struct object_reader *reader, const struct sink *to, struct error *err);
/* Fills `to` and returns 1, or returns 0 at the end. An end in the middle of `size` is damage. */
int object_take(struct object_reader *reader, void *to, size_t size, struct error *err);

int object_read(struct store *store, const struct digest *digest, const struct sink *to,
                struct error *err);
/* Appends the whole object to a buffer. An object of more than `limit` bytes is damage. */
int object_load(struct store *store, const struct digest *digest, size_t limit, struct buffer *to,
                struct error *err);
