#include "artifacts/content.h"

#include <string.h>

#include "artifacts/chunker.h"
#include "artifacts/pack.h"
#include "artifacts/store_private.h"
#include "base/disk.h"

enum {
    /* Small enough to hold the write lock for a few milliseconds only. */
    STAGE_BYTES = 4 * 1024 * 1024,
    COMPRESSION_LEVEL = 3,
};

/* A row that is replaced keeps its rowid, so that a roll-back does not take it for a new one. */
#define STATEMENTS(table, blob) \
    { \
        "INSERT INTO " table " (digest, size, " blob ") VALUES (?1, ?2, ?3) " \
        "ON CONFLICT (digest) DO UPDATE SET size = ?2, " blob " = ?3", \
            "SELECT size, " blob " FROM " table " WHERE digest = ?" \
    }

static const struct {
    const char *put;
    const char *get;
} tables[CONTENT_TABLES] = {
    [CONTENT_CHUNKS] = STATEMENTS("chunks", "data"),
    [CONTENT_OBJECTS] = STATEMENTS("objects", "parts"),
    [CONTENT_TARS] = STATEMENTS("tars", "parts"),
};

/* In the staging buffer, each of these is followed by its blob. */
struct staged_row {
    enum content_table table;
    struct digest digest;
    uint64_t size;
    size_t blob_size;
};

static int write_staged(void *context, struct error *err)
{
    struct store *store = context;
    struct staged_row row;
    for (size_t at = 0; at < store->staged.size; at += sizeof row + row.blob_size) {
        memcpy(&row, store->staged.data + at, sizeof row);
        if (db_change(store->db, err, tables[row.table].put, "dib", &row.digest, (int64_t)row.size,
                      store->staged.data + at + sizeof row, row.blob_size) < 0)
            return -1;
    }
    return 0;
}

int content_flush(struct store *store, struct error *err)
{
    if (buffer_check(&store->staged, err) < 0)
        return -1;
    if (store->staged.size > 0 &&
        db_transaction(store->db, DB_STAGED, write_staged, store, err) < 0)
        return -1;
    buffer_truncate(&store->staged, 0);
    digest_set_free(&store->staged_digests);
    return 0;
}

void content_discard(struct store *store)
{
    buffer_free(&store->staged);
    digest_set_free(&store->staged_digests);
}

static int stage(struct store *store, const struct staged_row *row, const void *blob,
                 struct error *err)
{
    buffer_append(&store->staged, row, sizeof *row);
    buffer_append(&store->staged, blob, row->blob_size);
    if (buffer_check(&store->staged, err) < 0)
        return -1;
    if (store->staged.size < STAGE_BYTES)
        return 0;
    /* Bulk stops short of the reserve, which leaves room to record the failure. A batch is on the
     * disk twice until its checkpoint, and the one before it may be too. */
    struct disk disk;
    return disk_require(store->dir, 3 * store->staged.size, &disk, err) < 0
               ? -1
               : content_flush(store, err);
}

int content_damaged(const struct digest *digest, const char *how, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "the content %s is damaged: %s", digest_name(digest).text,
                     how);
}

int content_missing(const struct digest *digest, struct error *err)
{
    content_damaged(digest, "it is missing", err);
    err->code = ENOENT;
    return -1;
}

bool content_was_missing(const struct error *err)
{
    return err->kind == ERROR_DAMAGED && err->code == ENOENT;
}

/* Leaves the comparison with the digest to the caller. */
static int read_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                      struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, tables[CONTENT_CHUNKS].get, "d", digest);
    if (found <= 0)
        return found;
    size_t size = (size_t)sqlite3_column_int64(row, 0);
    const void *blob = sqlite3_column_blob(row, 1);
    size_t blob_size = (size_t)sqlite3_column_bytes(row, 1);
    if (size > CHUNK_MAX || blob_size > size)
        return content_damaged(digest, "its size is wrong", err);

    buffer_truncate(to, 0);
    if (blob_size == size) {
        buffer_append(to, blob, size);
        return buffer_check(to, err) < 0 ? -1 : 1;
    }
    void *plain = buffer_extend(to, size);
    if (!plain || (!store->decompressor && !(store->decompressor = ZSTD_createDCtx())))
        return error_memory(err);
    if (ZSTD_decompressDCtx(store->decompressor, plain, size, blob, blob_size) != size)
        return content_damaged(digest, "it does not decompress", err);
    return 1;
}

int content_get_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                      struct error *err)
{
    if (digest_set_has(&store->staged_digests, digest) && content_flush(store, err) < 0)
        return -1;
    int found = read_chunk(store, digest, to, err);
    if (found <= 0)
        return found;
    struct digest actual = digest_of(to->data, to->size);
    if (!digest_equal(&actual, digest))
        return content_damaged(digest, "its bytes have another digest", err);
    store_tick(store, to->size);
    return 1;
}

static int is_stored(struct store *store, const struct digest *digest, const void *data,
                     size_t size, struct error *err)
{
    if (digest_set_has(&store->staged_digests, digest))
        return 1;
    if (store_hold(store, HOLD_OBJECT, digest, err) < 0)
        return -1;
    int found = read_chunk(store, digest, &store->spare, err);
    if (found <= 0)
        return found < 0 && err->kind != ERROR_DAMAGED ? -1 : 0;
    return store->spare.size == size && (size == 0 || memcmp(store->spare.data, data, size) == 0);
}

int content_put_chunk(struct store *store, const void *data, size_t size, struct digest *digest,
                      struct error *err)
{
    *digest = digest_of(data, size);
    store_tick(store, size);
    int stored = is_stored(store, digest, data, size, err);
    if (stored != 0)
        return stored < 0 ? -1 : 0;

    size_t room = ZSTD_compressBound(size);
    buffer_truncate(&store->spare, 0);
    void *packed = buffer_extend(&store->spare, room);
    if (!packed || (!store->compressor && !(store->compressor = ZSTD_createCCtx())))
        return error_memory(err);
    size_t packed_size =
        ZSTD_compressCCtx(store->compressor, packed, room, data, size, COMPRESSION_LEVEL);
    bool pays = !ZSTD_isError(packed_size) && packed_size < size;

    struct staged_row row = {CONTENT_CHUNKS, *digest, size, pays ? packed_size : size};
    if (digest_set_add(&store->staged_digests, digest, err) < 0)
        return -1;
    return stage(store, &row, pays ? packed : data, err);
}

static int read_composite(struct store *store, enum content_table table,
                          const struct digest *digest, struct composite *composite,
                          struct error *err)
{
    OWNED_ROW *row = NULL;
    int found = db_query(store->db, &row, err, tables[table].get, "d", digest);
    if (found <= 0)
        return found;
    composite->digest = *digest;
    composite->size = (uint64_t)sqlite3_column_int64(row, 0);
    return db_column_bytes(row, 1, &composite->parts, sizeof composite->parts, err) < 0 ? -1 : 1;
}

int content_put_composite(struct store *store, enum content_table table,
                          const struct composite *composite, content_reader *read,
                          struct error *err)
{
    struct composite stored;
    if (store_hold(store, table == CONTENT_TARS ? HOLD_TAR : HOLD_OBJECT, &composite->digest, err) <
        0)
        return -1;
    if (read_composite(store, table, &composite->digest, &stored, err) > 0) {
        if ((stored.size == composite->size && digest_equal(&stored.parts, &composite->parts)) ||
            read(store, &composite->digest, NULL, err) == 0)
            return 0;
        if (err->kind != ERROR_DAMAGED)
            return -1;
    }
    struct staged_row row = {table, composite->digest, composite->size, sizeof composite->parts};
    return stage(store, &row, &composite->parts, err);
}

int content_get_composite(struct store *store, enum content_table table,
                          const struct digest *digest, struct composite *composite,
                          struct error *err)
{
    if (store->pack) {
        composite->digest = *digest;
        return pack_read_artifact(store->pack, digest, &composite->parts, &composite->size, err);
    }
    if (content_flush(store, err) < 0)
        return -1;
    return read_composite(store, table, digest, composite, err);
}

int content_part_failed(struct store *store, enum content_table table, const struct digest *whole,
                        struct error *err)
{
    if (err->kind != ERROR_DAMAGED)
        return -1;
    if (!store->pack &&
        read_composite(store, table, whole, &(struct composite){0}, &(struct error){0}) == 0)
        return content_missing(whole, err);
    err->code = 0;
    return -1;
}
