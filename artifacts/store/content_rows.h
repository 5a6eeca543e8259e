/* How content lies in its tables, for content.c and bulk_writer.c. Nothing here hashes or holds. */
#pragma once

#include "artifacts/store/content.h"

struct row {
    enum content_table table;
    struct digest digest;
    uint64_t size;
    size_t blob_size; /* for a chunk, less than `size` if it is compressed */
};

/* Writes all that is staged, once that is enough for a transaction. */
int rows_stage(struct store *store, const struct row *row, const void *blob, struct error *err);
int rows_write(struct store *store, struct error *err);
void rows_discard(struct store *store);

/* Each returns 1, or 0 for no. Only the first looks at what is staged. */
int rows_have_chunk(struct store *store, const struct row *row, const void *data,
                    struct error *err);
int rows_read_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                    struct error *err);
int rows_read_composite(struct store *store, enum content_table table, const struct digest *digest,
                        struct composite *composite, struct error *err);
