/* Speeds up storing large amounts of content. Other threads skip the chunks that the database
 * already has, and compress and write the rest, so that the caller's thread only reads and hashes.
 * A bulk writer has its own database connection, and works on two batches while the caller fills a
 * third.
 *
 * Rows are written in the order in which they were added. After a failure nothing more is written,
 * and every call fails. */
#pragma once

#include "artifacts/store/content_rows.h"

struct bulk_writer;

int bulk_writer_open(const struct store *store, struct bulk_writer **writer, struct error *err);
/* Discards the rows that are not yet written, and waits for the background thread to end. */
void bulk_writer_close(struct bulk_writer *writer);

/* A chunk must be uncompressed, and already held by store_hold. A chunk that the store already has
 * is not written again. */
int bulk_writer_add(struct bulk_writer *writer, const struct content_row *row, const void *blob,
                    struct error *err);
/* Returns once every row has been written. */
int bulk_writer_finish(struct bulk_writer *writer, struct error *err);
