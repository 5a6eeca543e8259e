/* Takes the looking up, compressing and writing of bulk content off the thread that reads and
 * hashes it. A clerk has a connection of its own, and works on two batches while the next is
 * gathered.
 *
 * Rows are written in the order given. After a failure none is, and every call fails. */
#pragma once

#include "artifacts/store/content_rows.h"

struct clerk;

int clerk_open(const struct store *store, struct clerk **clerk, struct error *err);
/* Forgets what is not yet written. On return, nothing is being written. */
void clerk_close(struct clerk *clerk);

/* A chunk comes plain, and already held. It is left out if the store has it. */
int clerk_add(struct clerk *clerk, const struct row *row, const void *blob, struct error *err);
/* Returns once all is written. */
int clerk_finish(struct clerk *clerk, struct error *err);
