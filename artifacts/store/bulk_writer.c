#include "artifacts/store/bulk_writer.h"

#include <string.h>

#include "artifacts/store/store_private.h"
#include "base/os/disk.h"
#include "base/threads.h"

enum {
    BATCH_BYTES = 4 * 1024 * 1024,
    AMPLE_RESERVE_BYTES = 64 * 1024 * 1024,
};

struct item {
    struct row row;
    size_t at; /* of its blob */
    bool unwanted;
};

struct batch {
    struct buffer items;
    struct buffer blobs;
    struct digest_set chunks; /* once it has been sifted */
};

/* While the thread runs, it has all of this but `gathered`. */
struct bulk_writer {
    struct batch gathered;
    struct thread thread;

    struct store *store;
    struct batch taken;
    struct batch squeezed;
    struct compressor squeezers[THREADS_MAX_HANDS];
    _Atomic bool ran_short;
    bool failed;
    struct error failure;
};

static void batch_free(struct batch *batch)
{
    buffer_free(&batch->items);
    buffer_free(&batch->blobs);
    digest_set_free(&batch->chunks);
}

/* A checkpoint costs three syncs, so bulk has one for every 16 MiB, where the reserve covers that.
 */
static int space_checkpoints(struct store *store, struct error *err)
{
    struct disk disk;
    if (disk_measure(store->dir, &disk, err) < 0)
        return -1;
    return disk.reserve_bytes < AMPLE_RESERVE_BYTES
               ? 0
               : db_script(store->db, "PRAGMA wal_autocheckpoint = 1000", err);
}

int bulk_writer_open(const struct store *store, struct bulk_writer **bulk_writer, struct error *err)
{
    *bulk_writer = calloc(1, sizeof **bulk_writer);
    if (!*bulk_writer)
        return error_memory(err);
    if (store_open_twin(store, &(*bulk_writer)->store, err) == 0 &&
        space_checkpoints((*bulk_writer)->store, err) == 0)
        return 0;
    bulk_writer_close(TAKE(*bulk_writer));
    return -1;
}

void bulk_writer_close(struct bulk_writer *bulk_writer)
{
    if (!bulk_writer)
        return;
    thread_join(&bulk_writer->thread);
    store_close(bulk_writer->store);
    batch_free(&bulk_writer->gathered);
    batch_free(&bulk_writer->taken);
    batch_free(&bulk_writer->squeezed);
    for (size_t i = 0; i < COUNT_OF(bulk_writer->squeezers); i++)
        compressor_free(&bulk_writer->squeezers[i]);
    free(bulk_writer);
}

/* One snapshot does for all, since it begins after the last of them was held. */
static int sift(void *context, struct error *err)
{
    struct bulk_writer *bulk_writer = context;
    BUFFER_EACH (struct item, item, &bulk_writer->taken.items) {
        if (item->row.table != CONTENT_CHUNKS)
            continue;
        int first = digest_set_add(&bulk_writer->taken.chunks, &item->row.digest, err);
        int stored = first <= 0 || digest_set_has(&bulk_writer->squeezed.chunks, &item->row.digest)
                         ? 1
                         : rows_have_chunk(bulk_writer->store, &item->row,
                                           bulk_writer->taken.blobs.data + item->at, err);
        if (first < 0 || stored < 0)
            return -1;
        item->unwanted = stored;
    }
    return 0;
}

static void compress_in_place(struct bulk_writer *bulk_writer, struct item *item, size_t hand)
{
    if (item->unwanted || item->row.table != CONTENT_CHUNKS)
        return;
    char *blob = bulk_writer->taken.blobs.data + item->at;
    const void *packed = compress_chunk(&bulk_writer->squeezers[hand], blob, &item->row.blob_size);
    if (!packed)
        bulk_writer->ran_short = true;
    else if (packed != blob)
        memcpy(blob, packed, item->row.blob_size);
}

static int stage_squeezed(struct bulk_writer *bulk_writer, struct error *err)
{
    struct batch *batch = &bulk_writer->squeezed;
    BUFFER_EACH (const struct item, item, &batch->items)
        if (!item->unwanted &&
            rows_stage(bulk_writer->store, &item->row, batch->blobs.data + item->at, err) < 0)
            return -1;
    buffer_truncate(&batch->items, 0);
    buffer_truncate(&batch->blobs, 0);
    digest_set_free(&batch->chunks);
    return 0;
}

/* One batch is compressed while the one before it waits for the disk. */
static void do_chore(void *context, size_t number, size_t hand)
{
    struct bulk_writer *bulk_writer = context;
    if (number == 0)
        bulk_writer->failed = stage_squeezed(bulk_writer, &bulk_writer->failure) < 0;
    else
        compress_in_place(bulk_writer, (struct item *)bulk_writer->taken.items.data + number - 1,
                          hand);
}

static void swap(struct batch *a, struct batch *b)
{
    struct batch was = *a;
    *a = *b;
    *b = was;
}

static void *work(void *context)
{
    struct bulk_writer *bulk_writer = context;
    bulk_writer->failed = db_transaction(bulk_writer->store->db, DB_SNAPSHOT, sift, bulk_writer,
                                         &bulk_writer->failure) < 0;
    if (!bulk_writer->failed)
        threads_share(1 + bulk_writer->taken.items.size / sizeof(struct item), do_chore,
                      bulk_writer);
    if (!bulk_writer->failed && bulk_writer->ran_short)
        bulk_writer->failed = error_memory(&bulk_writer->failure) < 0;
    swap(&bulk_writer->taken, &bulk_writer->squeezed);
    return NULL;
}

static int await(struct bulk_writer *bulk_writer, struct error *err)
{
    thread_join(&bulk_writer->thread);
    if (!bulk_writer->failed)
        return 0;
    *err = bulk_writer->failure;
    return -1;
}

static int check_gathered(const struct bulk_writer *bulk_writer, struct error *err)
{
    return buffer_check(&bulk_writer->gathered.items, err) < 0
               ? -1
               : buffer_check(&bulk_writer->gathered.blobs, err);
}

static int hand_over(struct bulk_writer *bulk_writer, struct error *err)
{
    if (await(bulk_writer, err) < 0 || check_gathered(bulk_writer, err) < 0)
        return -1;
    swap(&bulk_writer->gathered, &bulk_writer->taken);
    if (thread_start(&bulk_writer->thread, work, bulk_writer) != 0)
        work(bulk_writer);
    return 0;
}

int bulk_writer_add(struct bulk_writer *bulk_writer, const struct row *row, const void *blob,
                    struct error *err)
{
    struct batch *batch = &bulk_writer->gathered;
    buffer_append(&batch->items, &(struct item){*row, .at = batch->blobs.size},
                  sizeof(struct item));
    buffer_append(&batch->blobs, blob, row->blob_size);
    return batch->items.size + batch->blobs.size < BATCH_BYTES ? check_gathered(bulk_writer, err)
                                                               : hand_over(bulk_writer, err);
}

int bulk_writer_finish(struct bulk_writer *bulk_writer, struct error *err)
{
    if (hand_over(bulk_writer, err) < 0 || await(bulk_writer, err) < 0)
        return -1;
    bulk_writer->failed = stage_squeezed(bulk_writer, &bulk_writer->failure) < 0 ||
                          rows_write(bulk_writer->store, &bulk_writer->failure) < 0;
    return await(bulk_writer, err);
}
