/* Keeps a bounded record of stdout or stderr while passing all of it on. Past the limit, the first
 * half of the record stays and the second becomes a ring, so the head and the tail survive. */
#pragma once

#include "artifacts/receipt/output_excerpt.h"

struct capture {
    int file;
    uint64_t limit;
    uint64_t produced;
    struct hasher whole;
    const struct sink *live; /* or NULL */
    int failure;             /* the errno of a write to `file`, after which the record ends */
};

/* `name` is made in `dir` to hold the record. */
int capture_open(struct capture *capture, int dir, const char *name, uint64_t limit,
                 const struct sink *live, struct error *err);
void capture_close(struct capture *capture);
/* Touches no store, so another thread may write to it. */
struct sink capture_sink(struct capture *capture);
int capture_store(const struct capture *capture, struct store *store, struct entry_stream *stream,
                  struct error *err);
