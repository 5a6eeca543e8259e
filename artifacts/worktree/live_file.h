/* Helps to store a file that a process may still be writing, as in the outbox of a session, which
 * is a container that stays alive while its files are stored. */
#pragma once

#include "artifacts/store/store.h"

/* Returns whether any process may have the file open or mapped for writing. A write through a
 * mapping need not change the ctime, so such a file must stay out of the stat cache. `file` must be
 * open only for reading. */
bool live_file_has_writer(int file);
/* Copies up to `most` bytes of the file to a nameless file in `dir`, which nothing else can change.
 * Returns that copy, or -1. */
int live_file_copy(const struct store *store, int file, uint64_t most, int dir, struct error *err);
