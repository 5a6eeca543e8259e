/* The only ways in which content leaves a store, and its space goes back to the disk.
 *
 * Invariant: a composite goes before its parts. So at every commit, and after any crash, a file or
 * an artifact is either whole or missing, and is never taken for damaged. */
#pragma once

#include "artifacts/reach.h"

/* A pass over the rows that are out of reach. Set `reach` and zero the rest. */
struct sweep {
    const struct reach *reach;
    size_t tables_done;
    int64_t row; /* the last that was looked at */
    int64_t end; /* of the table, when the pass came to it */

    enum content_table table;
    size_t most_rows;
    struct buffer batch; /* of `struct stray` */
};

struct stray {
    struct digest digest;
    uint64_t bytes; /* as stored */
};

#define OWNED_SWEEP OWNED(sweep_free) struct sweep

void sweep_free(struct sweep *sweep);
/* Finds the next batch, which is small enough not to hold up writers. Returns 1, or 0 at the end.
 */
int sweep_next(struct sweep *sweep, struct error *err);
/* Deletes and overwrites those of the batch that are still out of reach, and adds up their bytes.
 */
int sweep_delete(struct sweep *sweep, uint64_t *bytes, struct error *err);

/* How far the store had got, at some moment. */
struct sweep_mark {
    int64_t rows[CONTENT_TABLES];
    int64_t entries;
    int64_t images;
};

int sweep_mark(struct store *store, struct sweep_mark *mark, struct error *err);
/* Deletes the rows added since `mark`, provided that nothing can name them: there is no newer
 * entry or image, and no intent other than `intent`. No one else may be staging. */
int sweep_roll_back(struct store *store, const struct sweep_mark *mark, const char *intent,
                    struct error *err);

/* Shrinks the file, and empties the write-ahead log. No file then holds what was deleted. */
int sweep_settle(struct store *store, struct error *err);
uint64_t sweep_store_size(const struct store *store); /* of those two files */
