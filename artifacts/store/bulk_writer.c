#include "artifacts/store/bulk_writer.h"

#include <string.h>

#include "artifacts/store/store_private.h"
#include "base/os/disk.h"
#include "base/threads.h"

enum {
    BATCH_BYTES = 4 * 1024 * 1024,
    AMPLE_RESERVE_BYTES = 64 * 1024 * 1024,
};

struct batch_row {
    struct content_row row;
    size_t at; /* the offset of the row's blob in `blobs` */
    bool is_duplicate;
};

struct row_batch {
    struct buffer items;
    struct buffer blobs;
    struct digest_set chunks; /* filled in by mark_duplicates */
};

/* While the background thread runs, the caller may touch only `filling`. */
struct bulk_writer {
    struct row_batch filling;
    struct thread thread;

    struct store *store;
    struct row_batch submitted;
    struct row_batch compressed;
    struct compressor compressors[THREADS_MAX_WORKERS];
    _Atomic bool out_of_memory;
    bool failed;
    struct error failure;
};

static void batch_free(struct row_batch *batch)
{
    buffer_free(&batch->items);
    buffer_free(&batch->blobs);
    digest_set_free(&batch->chunks);
}

/* A checkpoint costs three syncs, so a bulk writer makes one only every 16 MiB, provided that the
 * disk's reserve has room for such a log. */
static int checkpoint_less_often(struct store *store, struct error *err)
{
    struct disk disk;
    if (disk_measure(store->dir, &disk, err) < 0)
        return -1;
    return disk.reserve_bytes < AMPLE_RESERVE_BYTES
               ? 0
               : db_script(store->db, "PRAGMA wal_autocheckpoint = 1000", err);
}

int bulk_writer_open(const struct store *store, struct bulk_writer **writer, struct error *err)
{
    *writer = calloc(1, sizeof **writer);
    if (!*writer)
        return error_memory(err);
    if (store_open_sibling(store, &(*writer)->store, err) == 0 &&
        checkpoint_less_often((*writer)->store, err) == 0)
        return 0;
    bulk_writer_close(TAKE(*writer));
    return -1;
}

void bulk_writer_close(struct bulk_writer *writer)
{
    if (!writer)
        return;
    thread_join(&writer->thread);
    store_close(writer->store);
    batch_free(&writer->filling);
    batch_free(&writer->submitted);
    batch_free(&writer->compressed);
    for (size_t i = 0; i < COUNT_OF(writer->compressors); i++)
        compressor_free(&writer->compressors[i]);
    free(writer);
}

/* Marks the chunks that need no writing. One snapshot serves the whole batch, because the snapshot
 * begins after the last chunk was held. */
static int mark_duplicates(struct bulk_writer *writer, struct error *err)
{
    OWNED_TRANSACTION *snapshot = db_begin(writer->store->db, DB_SNAPSHOT, err);
    if (!snapshot)
        return -1;
    BUFFER_EACH (struct batch_row, item, &writer->submitted.items) {
        if (item->row.table != CONTENT_CHUNKS)
            continue;
        int first = digest_set_add(&writer->submitted.chunks, &item->row.digest, err);
        int stored = first <= 0 || digest_set_has(&writer->compressed.chunks, &item->row.digest)
                         ? 1
                         : content_rows_have_chunk(writer->store, &item->row,
                                                   writer->submitted.blobs.data + item->at, err);
        if (first < 0 || stored < 0)
            return -1;
        item->is_duplicate = stored;
    }
    return db_commit(&snapshot, err);
}

static void compress_in_place(struct bulk_writer *writer, struct batch_row *item, size_t worker)
{
    if (item->is_duplicate || item->row.table != CONTENT_CHUNKS)
        return;
    char *blob = writer->submitted.blobs.data + item->at;
    const void *packed = compress_chunk(&writer->compressors[worker], blob, &item->row.blob_size);
    if (!packed)
        writer->out_of_memory = true;
    else if (packed != blob)
        memcpy(blob, packed, item->row.blob_size);
}

static int stage_compressed(struct bulk_writer *writer, struct error *err)
{
    struct row_batch *batch = &writer->compressed;
    BUFFER_EACH (const struct batch_row, item, &batch->items)
        if (!item->is_duplicate &&
            content_rows_stage(writer->store, &item->row, batch->blobs.data + item->at, err) < 0)
            return -1;
    buffer_truncate(&batch->items, 0);
    buffer_truncate(&batch->blobs, 0);
    digest_set_free(&batch->chunks);
    return 0;
}

/* One batch is compressed while the one before it waits for the disk. */
static void run_task(void *context, size_t number, size_t worker)
{
    struct bulk_writer *writer = context;
    if (number == 0)
        writer->failed = stage_compressed(writer, &writer->failure) < 0;
    else
        compress_in_place(writer, (struct batch_row *)writer->submitted.items.data + number - 1,
                          worker);
}

static void swap(struct row_batch *a, struct row_batch *b)
{
    struct row_batch was = *a;
    *a = *b;
    *b = was;
}

static void *work(void *context)
{
    struct bulk_writer *writer = context;
    writer->failed = mark_duplicates(writer, &writer->failure) < 0;
    if (!writer->failed)
        threads_share(1 + writer->submitted.items.size / sizeof(struct batch_row), run_task,
                      writer);
    if (!writer->failed && writer->out_of_memory)
        writer->failed = error_memory(&writer->failure) < 0;
    swap(&writer->submitted, &writer->compressed);
    return NULL;
}

static int await(struct bulk_writer *writer, struct error *err)
{
    thread_join(&writer->thread);
    if (!writer->failed)
        return 0;
    *err = writer->failure;
    return -1;
}

static int check_filling(const struct bulk_writer *writer, struct error *err)
{
    return buffer_check(&writer->filling.items, err) < 0
               ? -1
               : buffer_check(&writer->filling.blobs, err);
}

static int submit_batch(struct bulk_writer *writer, struct error *err)
{
    if (await(writer, err) < 0 || check_filling(writer, err) < 0)
        return -1;
    swap(&writer->filling, &writer->submitted);
    if (thread_start(&writer->thread, work, writer) != 0)
        work(writer);
    return 0;
}

int bulk_writer_add(struct bulk_writer *writer, const struct content_row *row, const void *blob,
                    struct error *err)
{
    struct row_batch *batch = &writer->filling;
    buffer_append(&batch->items, &(struct batch_row){.row = *row, .at = batch->blobs.size},
                  sizeof(struct batch_row));
    buffer_append(&batch->blobs, blob, row->blob_size);
    return batch->items.size + batch->blobs.size < BATCH_BYTES ? check_filling(writer, err)
                                                               : submit_batch(writer, err);
}

int bulk_writer_finish(struct bulk_writer *writer, struct error *err)
{
    if (submit_batch(writer, err) < 0 || await(writer, err) < 0)
        return -1;
    writer->failed = stage_compressed(writer, &writer->failure) < 0 ||
                     content_rows_write(writer->store, &writer->failure) < 0;
    return await(writer, err);
}
