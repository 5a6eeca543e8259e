#include "artifacts/store/object.h"

#include <string.h>

#include "artifacts/store/chunker.h"
#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"
#include "base/threads.h"

enum {
    /* A list is a thousandth of the size of what it lists, so no real object has more levels. */
    MAX_LIST_LEVELS = 6,
    PENDING_BYTES = 16 * CHUNK_MAX,
};

void object_writer_free(struct object_writer *writer)
{
    if (writer->list)
        object_writer_free(writer->list);
    free(writer->list);
    buffer_free(&writer->pending);
}

/* The pending bytes are cut into chunks, hashed, and copied to the tee. These three passes are
 * independent, and so run in parallel. */
struct passes {
    struct object_writer *writer;
    size_t keep;
    size_t cut; /* bytes that have been stored */
    int results[2];
    struct error errors[2];
};

static int cut_front(struct passes *passes, struct error *err)
{
    struct object_writer *writer = passes->writer;
    while (writer->pending.size - passes->cut > passes->keep) {
        const uint8_t *at = (const uint8_t *)writer->pending.data + passes->cut;
        size_t size = chunker_cut(at, writer->pending.size - passes->cut);
        struct digest digest;
        if (content_put_chunk(writer->store, at, size, &digest, err) < 0 ||
            object_write(writer->list, &digest, sizeof digest, err) < 0)
            return -1;
        passes->cut += size;
    }
    return 0;
}

static void make_pass(void *context, size_t pass, size_t worker)
{
    struct passes *passes = context;
    struct object_writer *writer = passes->writer;
    const char *fresh = writer->pending.data + writer->hashed;
    size_t size = writer->pending.size - writer->hashed;
    if (pass == 0)
        passes->results[0] = cut_front(passes, &passes->errors[0]);
    else if (pass == 1)
        hasher_add(&writer->whole, fresh, size);
    else
        passes->results[1] = sink_write(writer->tee, fresh, size, &passes->errors[1]);
}

/* Stores chunks from the front of what is pending, until no more than `keep` bytes are left. */
static int cut_chunks(struct object_writer *writer, size_t keep, struct error *err)
{
    if (!writer->list) {
        writer->list = calloc(1, sizeof *writer->list);
        if (!writer->list)
            return error_memory(err);
        writer->list->store = writer->store;
        hasher_start(&writer->whole);
    }
    struct passes passes = {.writer = writer, .keep = keep};
    threads_share(3, make_pass, &passes);
    for (size_t i = 0; i < COUNT_OF(passes.results); i++) {
        if (passes.results[i] < 0) {
            *err = passes.errors[i];
            return -1;
        }
    }
    writer->hashed = writer->pending.size - passes.cut;
    memmove(writer->pending.data, writer->pending.data + passes.cut, writer->hashed);
    buffer_truncate(&writer->pending, writer->hashed);
    return 0;
}

int object_write(struct object_writer *writer, const void *data, size_t size, struct error *err)
{
    buffer_append(&writer->pending, data, size);
    writer->size += size;
    if (buffer_check(&writer->pending, err) < 0)
        return -1;
    return writer->pending.size > PENDING_BYTES ? cut_chunks(writer, CHUNK_MAX, err) : 0;
}

int object_finish(struct object_writer *writer, struct object *object, struct error *err)
{
    object->size = writer->size;
    if (writer->size <= CHUNK_MAX) {
        const char *data = buffer_text(&writer->pending);
        if (sink_write(writer->tee, data, object->size, err) < 0)
            return -1;
        return content_put_chunk(writer->store, data, object->size, &object->digest, err);
    }

    struct object list;
    if (cut_chunks(writer, 0, err) < 0 || object_finish(writer->list, &list, err) < 0)
        return -1;
    object->digest = hasher_finish(&writer->whole);
    struct composite row = {.digest = object->digest, .size = object->size, .parts = list.digest};
    return content_put_composite(writer->store, CONTENT_OBJECTS, &row, object_read, err);
}

static int write_to_object(void *writer, const void *data, size_t size, struct error *err)
{
    return object_write(writer, data, size, err);
}

struct sink object_sink(struct object_writer *writer)
{
    return (struct sink){write_to_object, writer};
}

int object_put(struct store *store, const void *data, size_t size, struct object *object,
               struct error *err)
{
    OWNED_WRITER writer = {.store = store};
    for (size_t at = 0; at < size; at += CHUNK_MAX)
        if (object_write(&writer, (const char *)data + at,
                         size - at < CHUNK_MAX ? size - at : CHUNK_MAX, err) < 0)
            return -1;
    return object_finish(&writer, object, err);
}

int object_put_file(struct store *store, int fd, uint64_t limit, struct object *object,
                    struct error *err)
{
    OWNED_WRITER writer = {.store = store};
    struct sink sink = object_sink(&writer);
    return io_drain(fd, limit, &sink, err) < 0 ? -1 : object_finish(&writer, object, err);
}

struct object_reader {
    struct store *store;
    struct digest digest;
    struct buffer chunk;
    size_t offset;   /* the first byte of `chunk` that has not been returned */
    uint64_t unread; /* bytes in chunks still to come */
    struct hasher whole;
    struct object_reader *list;
    struct object_source source; /* where the bytes are read from, if there is no list */
    uint64_t position;           /* the offset in the source of the bytes still to come */
};

void object_reader_close(struct object_reader **reader)
{
    if (!*reader)
        return;
    object_reader_close(&(*reader)->list);
    buffer_free(&(*reader)->chunk);
    free(TAKE(*reader));
}

static int check_whole(struct object_reader *reader, struct error *err)
{
    struct digest actual = hasher_finish(&reader->whole);
    if (!digest_equal(&actual, &reader->digest))
        return content_damaged(&reader->digest, "its bytes add up to another digest", err);
    return 0;
}

static int open_level(struct store *store, const struct digest *digest, unsigned level,
                      struct object_reader **out, struct error *err)
{
    struct object_reader *reader = *out = calloc(1, sizeof *reader);
    if (!reader)
        return error_memory(err);
    reader->store = store;
    reader->digest = *digest;
    struct object_extent extent;
    if (store->source.find && store->source.find(store->source.context, digest, &extent)) {
        reader->source = store->source;
        reader->position = extent.offset;
        reader->unread = extent.size;
        hasher_start(&reader->whole);
        return reader->unread == 0 ? check_whole(reader, err) : 0;
    }
    if (store->source_only)
        return content_missing(digest, err);
    int found = content_get_chunk(store, digest, &reader->chunk, err);
    if (found != 0)
        return found < 0 ? -1 : 0;

    struct composite row;
    found = content_get_composite(store, CONTENT_OBJECTS, digest, &row, err);
    if (found <= 0)
        return found < 0 ? -1 : content_missing(digest, err);
    if (row.size <= CHUNK_MAX || level == MAX_LIST_LEVELS)
        return content_damaged(digest, "its list of chunks is malformed", err);
    reader->unread = row.size;
    hasher_start(&reader->whole);
    return open_level(store, &row.parts, level + 1, &reader->list, err) < 0
               ? content_part_failed(store, CONTENT_OBJECTS, digest, err)
               : 0;
}

int object_open(struct store *store, const struct digest *digest, struct object_reader **reader,
                struct error *err)
{
    if (open_level(store, digest, 0, reader, err) < 0) {
        object_reader_close(reader);
        return -1;
    }
    if (store->opened_digests)
        buffer_append(store->opened_digests, digest, sizeof *digest);
    return 0;
}

int object_exists(struct store *store, const struct digest *digest, struct error *err)
{
    OWNED_READER *reader = NULL;
    if (open_level(store, digest, 0, &reader, err) == 0)
        return 1;
    return content_was_missing(err) ? 0 : -1;
}

static int read_from_source(struct object_reader *reader, struct error *err)
{
    size_t size = reader->unread < CHUNK_MAX ? reader->unread : CHUNK_MAX;
    buffer_truncate(&reader->chunk, 0);
    reader->position += size;
    store_report_progress(reader->store, size);
    return reader->source.read(reader->source.context, reader->position - size, size,
                               &reader->chunk, err);
}

static int read_listed(struct object_reader *reader, struct error *err)
{
    struct digest next;
    int found = object_take(reader->list, &next, sizeof next, err);
    if (found > 0)
        found = content_get_chunk(reader->store, &next, &reader->chunk, err);
    if (found > 0 && reader->chunk.size > 0 && reader->chunk.size <= reader->unread)
        return 0;
    if (found >= 0)
        content_damaged(&reader->digest, "a chunk of it is missing", err);
    return content_part_failed(reader->store, CONTENT_OBJECTS, &reader->digest, err);
}

/* Returns 1 once `chunk` has unread bytes, or 0 at the end. */
static int refill(struct object_reader *reader, struct error *err)
{
    if (reader->offset < reader->chunk.size)
        return 1;
    if (reader->unread == 0)
        return 0;
    if ((reader->list ? read_listed(reader, err) : read_from_source(reader, err)) < 0)
        return -1;
    reader->offset = 0;
    reader->unread -= reader->chunk.size;
    hasher_add(&reader->whole, reader->chunk.data, reader->chunk.size);
    return reader->unread == 0 && check_whole(reader, err) < 0 ? -1 : 1;
}

uint64_t object_left(const struct object_reader *reader)
{
    return reader->chunk.size - reader->offset + reader->unread;
}

int object_next(struct object_reader *reader, struct piece *piece, struct error *err)
{
    int more = refill(reader, err);
    if (more > 0) {
        *piece = (struct piece){.data = reader->chunk.data + reader->offset,
                                .size = reader->chunk.size - reader->offset};
        reader->offset = reader->chunk.size;
    }
    return more;
}

int object_take(struct object_reader *reader, void *to, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        int more = refill(reader, err);
        if (more == 0 && done > 0)
            return content_damaged(&reader->digest, "it ends in the middle of a record", err);
        if (more <= 0)
            return more;
        size_t part = reader->chunk.size - reader->offset;
        part = part < size - done ? part : size - done;
        memcpy((char *)to + done, reader->chunk.data + reader->offset, part);
        reader->offset += part;
        done += part;
    }
    return 1;
}

int object_drain(struct object_reader *reader, const struct sink *to, struct error *err)
{
    struct piece piece;
    int more;
    while ((more = object_next(reader, &piece, err)) > 0)
        if (sink_write(to, piece.data, piece.size, err) < 0)
            return -1;
    return more;
}

int object_read(struct store *store, const struct digest *digest, const struct sink *to,
                struct error *err)
{
    OWNED_READER *reader = NULL;
    return object_open(store, digest, &reader, err) < 0 ? -1 : object_drain(reader, to, err);
}

int object_load(struct store *store, const struct digest *digest, size_t limit, struct buffer *to,
                struct error *err)
{
    OWNED_READER *reader = NULL;
    if (object_open(store, digest, &reader, err) < 0)
        return -1;
    if (object_left(reader) > limit)
        return content_damaged(digest, "it is too large for its kind", err);
    struct sink sink = sink_to_buffer(to);
    return object_drain(reader, &sink, err);
}
