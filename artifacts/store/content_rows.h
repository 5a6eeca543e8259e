/* Holds the SQL that reads and writes the three content tables (chunks, large objects and tars),
 * for content.c and bulk_writer.c. Only a chunk's row holds bytes of a file, and the other rows
 * refer to their parts. New rows are gathered in memory and written in batches, and a
 * chunk that is read is decompressed. The callers do the hashing, and protect the content from
 * garbage collection. */
#pragma once

#include "artifacts/store/content.h"

struct content_row {
    enum content_table table;
    struct digest digest;
    uint64_t size;
    size_t blob_size; /* for a chunk, less than `size` if it is compressed */
};

/* Stages a row in memory, and writes all staged rows once there are enough for a transaction. */
int content_rows_stage(struct store *store, const struct content_row *row, const void *blob,
                       struct error *err);
int content_rows_write(struct store *store, struct error *err);
void content_rows_discard(struct store *store);

/* Each of these functions returns 1 if it finds the row, and 0 if not. Only content_rows_have_chunk
 * looks at staged rows, and it also compares the bytes. */
int content_rows_have_chunk(struct store *store, const struct content_row *row, const void *data,
                            struct error *err);
int content_rows_read_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                            struct error *err);
int content_rows_read_composite(struct store *store, enum content_table table,
                                const struct digest *digest, struct composite *composite,
                                struct error *err);
