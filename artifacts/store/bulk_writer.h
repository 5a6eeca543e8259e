/* Takes the looking up, compressing and writing of bulk content off the thread that reads and
 * hashes it. A bulk writer has a connection of its own, and works on two batches while the next is
 * gathered.
 *
 * Rows are written in the order given. After a failure none is, and every call fails. */
#pragma once

#include "artifacts/store/content_rows.h"

struct bulk_writer;

int bulk_writer_open(const struct store *store, struct bulk_writer **bulk_writer,
                     struct error *err);
/* Forgets what is not yet written. On return, nothing is being written. */
void bulk_writer_close(struct bulk_writer *bulk_writer);

/* A chunk comes plain, and already held. It is left out if the store has it. */
int bulk_writer_add(struct bulk_writer *bulk_writer, const struct row *row, const void *blob,
                    struct error *err);
/* Returns once all is written. */
int bulk_writer_finish(struct bulk_writer *bulk_writer, struct error *err);
