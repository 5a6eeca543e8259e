#include "artifacts/store/content.h"

#include "artifacts/store/bulk_writer.h"
#include "artifacts/store/store_private.h"

enum {
    /* Below this size, a bulk writer's connection and threads would cost more than they save. */
    BULK_BYTES = 1024 * 1024,
};

int content_flush(struct store *store, struct error *err)
{
    if (store->bulk_writer ? bulk_writer_finish(store->bulk_writer, err) < 0
                           : content_rows_write(store, err) < 0)
        return -1;
    bulk_writer_close(TAKE(store->bulk_writer));
    store->unflushed = 0;
    return 0;
}

void content_discard(struct store *store)
{
    bulk_writer_close(TAKE(store->bulk_writer));
    store->unflushed = 0;
    content_rows_discard(store);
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

static int read_checked(struct store *store, const struct digest *digest, struct buffer *to,
                        struct error *err)
{
    int found = content_rows_read_chunk(store, digest, to, err);
    if (found <= 0)
        return found;
    struct digest actual = digest_of(to->data, to->size);
    if (!digest_equal(&actual, digest))
        return content_damaged(digest, "its bytes have another digest", err);
    store_report_progress(store, to->size);
    return store_check_interrupt(store, err) < 0 ? -1 : 1;
}

int content_get_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                      struct error *err)
{
    if (digest_set_has(&store->staged_digests, digest) && content_flush(store, err) < 0)
        return -1;
    int found = read_checked(store, digest, to, err);
    if (found > 0 || !store->bulk_writer || (found < 0 && err->kind != ERROR_DAMAGED))
        return found;
    /* The bulk writer may still have the chunk, or the replacement for a damaged one. */
    return content_flush(store, err) < 0 ? -1 : read_checked(store, digest, to, err);
}

static int put_now(struct store *store, struct content_row *row, const void *data,
                   struct error *err)
{
    int stored = content_rows_have_chunk(store, row, data, err);
    if (stored != 0)
        return stored < 0 ? -1 : 0;
    const void *blob = compress_chunk(&store->compressor, data, &row->blob_size);
    return blob ? content_rows_stage(store, row, blob, err) : error_memory(err);
}

int content_put_chunk(struct store *store, const void *data, size_t size, struct digest *digest,
                      struct error *err)
{
    *digest = digest_of(data, size);
    store_report_progress(store, size);
    if (store_check_interrupt(store, err) < 0)
        return -1;
    if (digest_set_has(&store->staged_digests, digest))
        return 0;
    if (store_hold(store, HOLD_OBJECT, digest, err) < 0)
        return -1;
    struct content_row row = {
        .table = CONTENT_CHUNKS, .digest = *digest, .size = size, .blob_size = size};
    store->unflushed += sizeof row + size;
    if (store->unflushed < BULK_BYTES)
        return put_now(store, &row, data, err);
    /* The rows staged on this handle are written first, because the bulk writer may be given a
     * composite that is made of them. */
    if (!store->bulk_writer && (content_rows_write(store, err) < 0 ||
                                bulk_writer_open(store, &store->bulk_writer, err) < 0))
        return -1;
    store->content_writes++;
    return bulk_writer_add(store->bulk_writer, &row, data, err);
}

int content_put_composite(struct store *store, enum content_table table,
                          const struct composite *composite, content_reader *read,
                          struct error *err)
{
    struct composite stored;
    if (store_hold(store, table == CONTENT_TARS ? HOLD_TAR : HOLD_OBJECT, &composite->digest, err) <
        0)
        return -1;
    if (content_rows_read_composite(store, table, &composite->digest, &stored, err) > 0) {
        if ((stored.size == composite->size && digest_equal(&stored.parts, &composite->parts)) ||
            read(store, &composite->digest, NULL, err) == 0)
            return 0;
        if (err->kind != ERROR_DAMAGED)
            return -1;
    }
    struct content_row row = {.table = table,
                              .digest = composite->digest,
                              .size = composite->size,
                              .blob_size = sizeof composite->parts};
    return store->bulk_writer ? bulk_writer_add(store->bulk_writer, &row, &composite->parts, err)
                              : content_rows_stage(store, &row, &composite->parts, err);
}

int content_get_composite(struct store *store, enum content_table table,
                          const struct digest *digest, struct composite *composite,
                          struct error *err)
{
    if (store->source_only) {
        composite->digest = *digest;
        return store->source.find_artifact(store->source.context, digest, &composite->parts,
                                           &composite->size, err);
    }
    if (content_flush(store, err) < 0)
        return -1;
    return content_rows_read_composite(store, table, digest, composite, err);
}

int content_part_failed(struct store *store, enum content_table table, const struct digest *whole,
                        struct error *err)
{
    if (err->kind != ERROR_DAMAGED)
        return -1;
    if (!store->source_only &&
        content_rows_read_composite(store, table, whole, &(struct composite){0},
                                    &(struct error){0}) == 0)
        return content_missing(whole, err);
    err->code = 0;
    return -1;
}
