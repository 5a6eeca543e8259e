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
struct clerk {
    struct batch gathered;
    struct thread thread;

    struct store *store;
    struct batch taken;
    struct batch squeezed;
    struct squeezer squeezers[THREADS_MAX_HANDS];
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

int clerk_open(const struct store *store, struct clerk **clerk, struct error *err)
{
    *clerk = calloc(1, sizeof **clerk);
    if (!*clerk)
        return error_memory(err);
    if (store_open_twin(store, &(*clerk)->store, err) == 0 &&
        space_checkpoints((*clerk)->store, err) == 0)
        return 0;
    clerk_close(TAKE(*clerk));
    return -1;
}

void clerk_close(struct clerk *clerk)
{
    if (!clerk)
        return;
    thread_join(&clerk->thread);
    store_close(clerk->store);
    batch_free(&clerk->gathered);
    batch_free(&clerk->taken);
    batch_free(&clerk->squeezed);
    for (size_t i = 0; i < COUNT_OF(clerk->squeezers); i++)
        squeezer_free(&clerk->squeezers[i]);
    free(clerk);
}

/* One snapshot does for all, since it begins after the last of them was held. */
static int sift(void *context, struct error *err)
{
    struct clerk *clerk = context;
    BUFFER_EACH (struct item, item, &clerk->taken.items) {
        if (item->row.table != CONTENT_CHUNKS)
            continue;
        int first = digest_set_add(&clerk->taken.chunks, &item->row.digest, err);
        int stored = first <= 0 || digest_set_has(&clerk->squeezed.chunks, &item->row.digest)
                         ? 1
                         : rows_have_chunk(clerk->store, &item->row,
                                           clerk->taken.blobs.data + item->at, err);
        if (first < 0 || stored < 0)
            return -1;
        item->unwanted = stored;
    }
    return 0;
}

static void compress_in_place(struct clerk *clerk, struct item *item, size_t hand)
{
    if (item->unwanted || item->row.table != CONTENT_CHUNKS)
        return;
    char *blob = clerk->taken.blobs.data + item->at;
    const void *packed = squeeze(&clerk->squeezers[hand], blob, &item->row.blob_size);
    if (!packed)
        clerk->ran_short = true;
    else if (packed != blob)
        memcpy(blob, packed, item->row.blob_size);
}

static int stage_squeezed(struct clerk *clerk, struct error *err)
{
    struct batch *batch = &clerk->squeezed;
    BUFFER_EACH (const struct item, item, &batch->items)
        if (!item->unwanted &&
            rows_stage(clerk->store, &item->row, batch->blobs.data + item->at, err) < 0)
            return -1;
    buffer_truncate(&batch->items, 0);
    buffer_truncate(&batch->blobs, 0);
    digest_set_free(&batch->chunks);
    return 0;
}

/* One batch is compressed while the one before it waits for the disk. */
static void do_chore(void *context, size_t number, size_t hand)
{
    struct clerk *clerk = context;
    if (number == 0)
        clerk->failed = stage_squeezed(clerk, &clerk->failure) < 0;
    else
        compress_in_place(clerk, (struct item *)clerk->taken.items.data + number - 1, hand);
}

static void swap(struct batch *a, struct batch *b)
{
    struct batch was = *a;
    *a = *b;
    *b = was;
}

static void *work(void *context)
{
    struct clerk *clerk = context;
    clerk->failed = db_transaction(clerk->store->db, DB_SNAPSHOT, sift, clerk, &clerk->failure) < 0;
    if (!clerk->failed)
        threads_share(1 + clerk->taken.items.size / sizeof(struct item), do_chore, clerk);
    if (!clerk->failed && clerk->ran_short)
        clerk->failed = error_memory(&clerk->failure) < 0;
    swap(&clerk->taken, &clerk->squeezed);
    return NULL;
}

static int await(struct clerk *clerk, struct error *err)
{
    thread_join(&clerk->thread);
    if (!clerk->failed)
        return 0;
    *err = clerk->failure;
    return -1;
}

static int check_gathered(const struct clerk *clerk, struct error *err)
{
    return buffer_check(&clerk->gathered.items, err) < 0
               ? -1
               : buffer_check(&clerk->gathered.blobs, err);
}

static int hand_over(struct clerk *clerk, struct error *err)
{
    if (await(clerk, err) < 0 || check_gathered(clerk, err) < 0)
        return -1;
    swap(&clerk->gathered, &clerk->taken);
    if (thread_start(&clerk->thread, work, clerk) != 0)
        work(clerk);
    return 0;
}

int clerk_add(struct clerk *clerk, const struct row *row, const void *blob, struct error *err)
{
    struct batch *batch = &clerk->gathered;
    buffer_append(&batch->items, &(struct item){*row, .at = batch->blobs.size},
                  sizeof(struct item));
    buffer_append(&batch->blobs, blob, row->blob_size);
    return batch->items.size + batch->blobs.size < BATCH_BYTES ? check_gathered(clerk, err)
                                                               : hand_over(clerk, err);
}

int clerk_finish(struct clerk *clerk, struct error *err)
{
    if (hand_over(clerk, err) < 0 || await(clerk, err) < 0)
        return -1;
    clerk->failed =
        stage_squeezed(clerk, &clerk->failure) < 0 || rows_write(clerk->store, &clerk->failure) < 0;
    return await(clerk, err);
}
