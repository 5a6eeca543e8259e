/* Carries out the sweep phase of garbage collection. It deletes the stored content that reachable.h
 * did not mark, in batches that do not block writers for long, and returns the freed space to the
 * file system. A sweep can be limited to the rows that were added after a given moment.
 *
 * Invariant: an artifact or a large file is deleted before the chunks that it is made of. At every
 * commit, and after any crash, it is therefore either whole or missing, and is never mistaken for
 * damaged. */
#pragma once

#include "artifacts/gc/reachable.h"

/* A watermark records how far the store had grown at some moment. A zeroed watermark is the store's
 * beginning. */
struct sweep_watermark {
    int64_t rows[CONTENT_TABLES];
    uint64_t log_size;
    int64_t sweeps;  /* see schema/migrations/0005-sweeps.sql */
    uint64_t writes; /* the count of content writes by the handle that took it */
};

/* A sweep is one pass over the rows that are unreachable. Set `reach`, and zero the rest. */
struct sweep {
    const struct reachable *reach;
    struct sweep_watermark since; /* optional; older rows are skipped */
    size_t tables_done;
    int64_t row; /* the last rowid that was examined */
    int64_t end; /* the table's last rowid when the pass reached it */

    enum content_table table;
    size_t max_rows;
    struct buffer batch; /* an array of struct unreachable_row */
};

struct unreachable_row {
    struct digest digest;
    uint64_t bytes; /* as stored */
};

#define OWNED_SWEEP OWNED(sweep_free) struct sweep

void sweep_free(struct sweep *sweep);
/* Finds the next batch of unreachable rows, which is small enough that deleting it does not block
 * writers for long. Returns 1, or 0 at the end. */
int sweep_next(struct sweep *sweep, struct error *err);
/* Deletes and overwrites the rows of the batch that are still unreachable, and adds their sizes to
 * `bytes`. */
int sweep_delete(struct sweep *sweep, uint64_t *bytes, struct error *err);

int sweep_watermark(struct store *store, struct sweep_watermark *mark, struct error *err);
/* Tells whether this handle has written content since it took the watermark. */
bool sweep_has_written(const struct store *store, const struct sweep_watermark *mark);
/* Moves the watermark back to the store's beginning if any content has been deleted since it was
 * taken, because its rowids then say nothing about age. The caller must be the only one who may
 * delete. */
int sweep_check_watermark(struct store *store, struct sweep_watermark *mark, struct error *err);

/* Runs `work`, which sweeps, and then shrinks the database file. The rows that `work` deletes are
 * not overwritten first, because that would take as much disk space again. */
int sweep_and_shrink(struct store *store, int (*work)(void *, struct error *), void *context,
                     struct error *err);
/* Shrinks the database file, and empties the write-ahead log. Afterwards no file holds the deleted
 * content. */
int sweep_release_space(struct store *store, struct error *err);
