/* The only ways in which content leaves a store, and its space goes back to the disk.
 *
 * Invariant: a composite goes before its parts. So at every commit, and after any crash, a file or
 * an artifact is either whole or missing, and is never taken for damaged. */
#pragma once

#include "artifacts/gc/reachable.h"

/* How far the store had got at some moment. A zeroed mark is the store's beginning. */
struct sweep_mark {
    int64_t rows[CONTENT_TABLES];
    uint64_t log_size;
    int64_t sweeps;  /* see schema/migrations/0005-sweeps.sql */
    uint64_t writes; /* of content, by the handle that made the mark */
};

/* A pass over the rows that are out of reach. Set `reach`, and zero the rest. */
struct sweep {
    const struct reachable *reach;
    struct sweep_mark since; /* optional: older rows are passed over */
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

int sweep_mark(struct store *store, struct sweep_mark *mark, struct error *err);
/* Whether this handle has written content since it made the mark. */
bool sweep_has_written(const struct store *store, const struct sweep_mark *mark);
/* Moves the mark back to the store's beginning if any content has been deleted since it was made,
 * because its rowids then say nothing about age. The caller must be the only one who may delete. */
int sweep_check_mark(struct store *store, struct sweep_mark *mark, struct error *err);

/* Runs `work`, which sweeps, and then shrinks the file. What is deleted meanwhile is not
 * overwritten first, since that would take as much disk again. */
int sweep_and_shrink(struct store *store, int (*work)(void *, struct error *), void *context,
                     struct error *err);
/* Shrinks the file, and empties the write-ahead log. No file then holds what was deleted. */
int sweep_settle(struct store *store, struct error *err);
