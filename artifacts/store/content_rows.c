#include "artifacts/store/content_rows.h"

#include <string.h>

#include "artifacts/store/chunker.h"
#include "artifacts/store/store_private.h"
#include "base/os/disk.h"

enum {
    /* A transaction of this size holds the write lock for only a few milliseconds. */
    STAGE_BYTES = 4 * 1024 * 1024,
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

/* In the staging buffer, each row is followed by its blob. */
static int write_staged(struct store *store, struct error *err)
{
    OWNED_TRANSACTION *transaction = db_begin(store->db, DB_STAGED, err);
    if (!transaction)
        return -1;
    struct content_row row;
    for (size_t at = 0; at < store->staged.size; at += sizeof row + row.blob_size) {
        memcpy(&row, store->staged.data + at, sizeof row);
        if (db_change(store->db, err, tables[row.table].put, "dib", &row.digest, (int64_t)row.size,
                      store->staged.data + at + sizeof row, row.blob_size) < 0)
            return -1;
    }
    return db_commit(&transaction, err);
}

int content_rows_write(struct store *store, struct error *err)
{
    if (buffer_check(&store->staged, err) < 0)
        return -1;
    store->content_writes += store->staged.size > 0;
    if (store->staged.size > 0 && write_staged(store, err) < 0)
        return -1;
    buffer_truncate(&store->staged, 0);
    digest_set_free(&store->staged_digests);
    return 0;
}

void content_rows_discard(struct store *store)
{
    buffer_free(&store->staged);
    digest_set_free(&store->staged_digests);
}

int content_rows_stage(struct store *store, const struct content_row *row, const void *blob,
                       struct error *err)
{
    if (row->table == CONTENT_CHUNKS &&
        digest_set_add(&store->staged_digests, &row->digest, err) < 0)
        return -1;
    buffer_append(&store->staged, row, sizeof *row);
    buffer_append(&store->staged, blob, row->blob_size);
    if (buffer_check(&store->staged, err) < 0)
        return -1;
    if (store->staged.size < STAGE_BYTES)
        return 0;
    /* Large writes stop short of the disk's reserve, which leaves room to record the failure. A
     * batch is on the disk twice until its checkpoint, and the previous batch may be too. */
    struct disk disk;
    if (disk_require(store->dir, 3 * store->staged.size, &disk, err) < 0 ||
        content_rows_write(store, err) < 0)
        return -1;
    store_begin_sync(store);
    return 0;
}

int content_rows_read_chunk(struct store *store, const struct digest *digest, struct buffer *to,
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

int content_rows_have_chunk(struct store *store, const struct content_row *row, const void *data,
                            struct error *err)
{
    if (digest_set_has(&store->staged_digests, &row->digest))
        return 1;
    int found = content_rows_read_chunk(store, &row->digest, &store->spare, err);
    if (found <= 0)
        return found < 0 && err->kind != ERROR_DAMAGED ? -1 : 0;
    return store->spare.size == row->size &&
           (row->size == 0 || memcmp(store->spare.data, data, row->size) == 0);
}

int content_rows_read_composite(struct store *store, enum content_table table,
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

int content_find_between(struct store *store, const struct digest range[static 2],
                         struct digest *found, struct error *err)
{
    OWNED_ROW *row = NULL;
    int more = db_query(store->db, &row, err,
                        "SELECT digest FROM chunks WHERE digest BETWEEN ?1 AND ?2 UNION "
                        "SELECT digest FROM objects WHERE digest BETWEEN ?1 AND ?2 UNION "
                        "SELECT digest FROM tars WHERE digest BETWEEN ?1 AND ?2",
                        "dd", &range[0], &range[1]);
    if (more <= 0 || db_column_bytes(row, 0, found, sizeof *found, err) < 0)
        return more == 0 ? 0 : -1;
    more = db_next(store->db, row, err);
    return more < 0 ? -1 : 1 + more;
}
