#include "artifacts/gc/sweep.h"

#include <string.h>

#include "artifacts/store/store_private.h"
#include "base/clock.h"
#include "base/os/disk.h"

enum {
    /* Batches are small because deleted rows are overwritten through the write-ahead log, on a disk
     * that may be full. */
    BATCH_BYTES = 4 * 1024 * 1024,
    MIN_ROWS = 256,
    MAX_ROWS = 32768,
    BATCHES_PER_TABLE = 32,
    DISK_BYTES_PER_ROW = 2 * 16384,
    /* Reads are short because a long read keeps the write-ahead log from being emptied. */
    ROWS_PER_READ = 50000,
    /* A waiting writer tries for the lock once a millisecond, so this pause lets it in. */
    YIELD_MS = 2,
    READER_TIMEOUT_MS = 60000,
    LONGEST_STALL_MS = 1024,
};

#define STATEMENTS(table, blob) \
    { \
        "SELECT max(rowid) FROM " table, \
            "SELECT digest, length(" blob "), rowid FROM " table \
            " WHERE rowid > ? AND rowid <= ? ORDER BY rowid", \
            "DELETE FROM " table " WHERE digest = ?" \
    }

static const struct {
    const char *end;
    const char *list;
    const char *delete;
} tables[CONTENT_TABLES] = {
    [CONTENT_CHUNKS] = STATEMENTS("chunks", "data"),
    [CONTENT_OBJECTS] = STATEMENTS("objects", "parts"),
    [CONTENT_TARS] = STATEMENTS("tars", "parts"),
};

void sweep_free(struct sweep *sweep)
{
    buffer_free(&sweep->batch);
}

/* Objects can be parts of each other, so they are all deleted in one batch. They are few, and their
 * rows are small. */
static bool is_full(const struct sweep *sweep, uint64_t bytes)
{
    return sweep->table != CONTENT_OBJECTS && sweep->batch.size > 0 &&
           (bytes >= BATCH_BYTES ||
            sweep->batch.size >= sweep->max_rows * sizeof(struct unreachable_row));
}

static int read_rows(struct sweep *sweep, uint64_t *bytes, struct error *err)
{
    struct db *db = sweep->reach->store->db;
    int64_t last =
        sweep->end - sweep->row > ROWS_PER_READ ? sweep->row + ROWS_PER_READ : sweep->end;
    OWNED_ROW *row = NULL;
    int found = db_query(db, &row, err, tables[sweep->table].list, "ii", sweep->row, sweep->end);
    for (; found > 0; found = db_next(db, row, err)) {
        struct unreachable_row unreachable = {.bytes = (uint64_t)sqlite3_column_int64(row, 1)};
        sweep->row = sqlite3_column_int64(row, 2);
        if (db_column_bytes(row, 0, &unreachable.digest, sizeof unreachable.digest, err) < 0)
            return -1;
        if (!reachable_has(sweep->reach, sweep->table, &unreachable.digest)) {
            buffer_append(&sweep->batch, &unreachable, sizeof unreachable);
            *bytes += unreachable.bytes;
        }
        if (sweep->row >= last || is_full(sweep, *bytes))
            return 0;
    }
    sweep->row = sweep->end;
    return found;
}

/* A batch may rewrite one page of the index for each of its rows, up to the whole index. Batches
 * therefore grow with the table, within the free disk space and a bound on how long writers
 * wait. */
static size_t choose_batch(const struct sweep *sweep)
{
    size_t rows = MIN_ROWS;
    while (rows < MAX_ROWS && (int64_t)rows < sweep->end / BATCHES_PER_TABLE &&
           disk_require(sweep->reach->store->dir, 2 * rows * DISK_BYTES_PER_ROW, &(struct disk){0},
                        &(struct error){0}) == 0)
        rows *= 2;
    return rows;
}

static int compare_rows(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

int sweep_next(struct sweep *sweep, struct error *err)
{
    static const enum content_table order[] = {CONTENT_TARS, CONTENT_OBJECTS, CONTENT_CHUNKS};
    buffer_truncate(&sweep->batch, 0);
    for (uint64_t bytes = 0; !is_full(sweep, bytes);) {
        if (sweep->row < sweep->end) {
            if (read_rows(sweep, &bytes, err) < 0)
                return -1;
            continue;
        }
        if (sweep->batch.size > 0 || sweep->batch.failed || sweep->tables_done == COUNT_OF(order))
            break;
        sweep->table = order[sweep->tables_done++];
        sweep->row = sweep->since.rows[sweep->table];
        if (db_number(sweep->reach->store->db, tables[sweep->table].end, &sweep->end, err) < 0)
            return -1;
        sweep->max_rows = choose_batch(sweep);
    }
    buffer_sort(&sweep->batch, sizeof(struct unreachable_row), compare_rows);
    return buffer_check(&sweep->batch, err) < 0 ? -1 : sweep->batch.size > 0;
}

int sweep_delete(struct sweep *sweep, uint64_t *bytes, struct error *err)
{
    OWNED_TRANSACTION *db = db_begin(sweep->reach->store->db, DB_STAGED, err);
    if (!db)
        return -1;
    uint64_t deleted = 0;
    BUFFER_EACH (const struct unreachable_row, unreachable, &sweep->batch) {
        if (reachable_has(sweep->reach, sweep->table, &unreachable->digest))
            continue;
        if (db_change(db, err, tables[sweep->table].delete, "d", &unreachable->digest) < 0)
            return -1;
        deleted += unreachable->bytes;
    }
    if (db_change(db, err, "UPDATE store SET sweeps = sweeps + 1", "") < 0 ||
        db_commit(&db, err) < 0)
        return -1;
    *bytes += deleted;
    return 0;
}

static int read_mark(struct store *store, struct sweep_watermark *mark, struct error *err)
{
    OWNED_ROW *row = NULL;
    if (db_query(store->db, &row, err,
                 "SELECT (SELECT max(rowid) FROM chunks), (SELECT max(rowid) FROM objects), "
                 "(SELECT max(rowid) FROM tars), (SELECT max(position) + 1 FROM log), "
                 "(SELECT sweeps FROM store)",
                 "") < 0)
        return -1;
    for (int i = 0; i < CONTENT_TABLES; i++)
        mark->rows[i] = sqlite3_column_int64(row, i);
    mark->log_size = (uint64_t)sqlite3_column_int64(row, CONTENT_TABLES);
    mark->sweeps = sqlite3_column_int64(row, CONTENT_TABLES + 1);
    mark->writes = store->content_writes;
    return 0;
}

int sweep_watermark(struct store *store, struct sweep_watermark *mark, struct error *err)
{
    return content_flush(store, err) < 0 ? -1 : read_mark(store, mark, err);
}

bool sweep_has_written(const struct store *store, const struct sweep_watermark *mark)
{
    return store->content_writes != mark->writes;
}

int sweep_check_watermark(struct store *store, struct sweep_watermark *mark, struct error *err)
{
    struct sweep_watermark now;
    if (read_mark(store, &now, err) < 0)
        return -1;
    if (now.sweeps != mark->sweeps)
        *mark = (struct sweep_watermark){0};
    return 0;
}

/* Releases only a few pages at a time, because each page goes through the journal and the disk may
 * be full. */
static int release_free_pages(struct db *db, struct error *err)
{
    for (int64_t left, before = INT64_MAX;; before = left) {
        db_shrink(db, 0, &(struct error){0});
        if (db_number(db, "PRAGMA freelist_count", &left, err) < 0)
            return -1;
        if (left == 0 || left == before)
            return 0;
        clock_sleep_ms(YIELD_MS);
        OWNED_TRANSACTION *transaction = db_begin(db, DB_STAGED, err);
        if (!transaction || db_script(db, "PRAGMA incremental_vacuum(128)", err) < 0 ||
            db_commit(&transaction, err) < 0)
            return -1;
    }
}

int sweep_and_shrink(struct store *store, int (*work)(void *, struct error *), void *context,
                     struct error *err)
{
    bool done = db_script(store->db, "PRAGMA secure_delete = FAST", err) == 0 &&
                work(context, err) == 0 && release_free_pages(store->db, err) == 0;
    return db_script(store->db, "PRAGMA secure_delete = ON", err) == 0 && done ? 0 : -1;
}

int sweep_release_space(struct store *store, struct error *err)
{
    if (release_free_pages(store->db, err) < 0)
        return -1;
    /* Writers are blocked while this waits for a reader, so it waits for short periods. */
    uint64_t end = clock_ms() + READER_TIMEOUT_MS;
    for (int wait_ms = 16; clock_ms() < end; wait_ms *= wait_ms < LONGEST_STALL_MS ? 2 : 1) {
        int emptied = db_shrink(store->db, wait_ms, err);
        if (emptied != 0)
            return emptied < 0 ? -1 : 0;
        clock_sleep_ms((unsigned)wait_ms);
    }
    return error_set(err, ERROR_BUSY,
                     "a long read, such as a backup, still needs what was deleted; try again when "
                     "it has ended");
}
