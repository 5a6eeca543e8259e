/* Objects: bytes of any length, addressed by their plain SHA-256, and never held whole in memory.
 *
 * One that fits a chunk is that chunk. A longer one is a list of chunk digests, and the list is an
 * object too, so a large file shares most of its list with its earlier versions as well. */
#pragma once

#include "artifacts/crypto/digest.h"
#include "artifacts/store/store.h"

struct object {
    struct digest digest;
    uint64_t size;
};

/* Set `store`, and `tee` if there is one, and zero the rest. */
struct object_writer {
    struct store *store;
    const struct sink *tee; /* gets the same bytes, perhaps on another thread */
    struct buffer pending;
    size_t hashed; /* of those */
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

/* Each chunk is checked before it is handed on, and the whole before the last one is. An object
 * that is not there is damage, with the code ENOENT. A bundle has no chunks, so
 * what is read from one counts only once it has been read to its end. */
struct object_reader;

#define OWNED_READER OWNED(object_reader_close) struct object_reader

int object_open(struct store *store, const struct digest *digest, struct object_reader **reader,
                struct error *err);
void object_reader_close(struct object_reader **reader);
/* Returns 1, or 0 if the object is not there. A tap on the store does not hear of it. */
int object_exists(struct store *store, const struct digest *digest, struct error *err);
uint64_t object_left(const struct object_reader *reader);

/* Good until the next call on its reader. */
struct piece {
    const void *data;
    size_t size;
};

/* Returns 1, or 0 at the end. */
int object_next(struct object_reader *reader, struct piece *piece, struct error *err);
int object_pour(struct object_reader *reader, const struct sink *to, struct error *err);
/* Fills `to` and returns 1, or returns 0 at the end. An end in the middle of `size` is damage. */
int object_take(struct object_reader *reader, void *to, size_t size, struct error *err);

int object_read(struct store *store, const struct digest *digest, const struct sink *to,
                struct error *err);
int object_load(struct store *store, const struct digest *digest, size_t limit, struct buffer *to,
                struct error *err);
