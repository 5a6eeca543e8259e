/* Records a run's stdout or stderr in a file of limited size, while passing all of the output on.
 * Once the limit is reached, the first half of the file stays as it is and the second half becomes
 * a ring buffer, so the beginning and the end of the output survive. */
#pragma once

#include "artifacts/receipt/output_excerpt.h"

struct capture {
    int file;
    uint64_t limit;
    uint64_t produced;
    struct hasher whole;
    const struct sink *live; /* or NULL */
    int failure;             /* the errno of a failed write, which ends the record */
};

/* Creates the file `name` in `dir` to hold the record. */
int capture_open(struct capture *capture, int dir, const char *name, uint64_t limit,
                 const struct sink *live, struct error *err);
void capture_close(struct capture *capture);
/* The sink does not use the store, so another thread may write to it. */
struct sink capture_sink(struct capture *capture);
int capture_store(const struct capture *capture, struct store *store, struct entry_stream *stream,
                  struct error *err);

/* A cell's result is recorded in the same way, in a file of this name. */
#define CAPTURE_CELL_NAME "cell"
/* Returns the limit for a cell's result, which has room for its texts whatever the log's size. */
uint64_t capture_cell_limit(uint64_t log_size);
/* Parses and stores a recorded result as the entry's `cell`. A zeroed capture is an empty one. */
int capture_store_cell(const struct capture *capture, struct store *store, struct entry *entry,
                       struct error *err);
