/* Keeps a bounded record of stdout or stderr while passing all of it on. Past the limit, the first
 * half of the record stays and the second becomes a ring, so the head and the tail survive. */
#pragma once

#include "artifacts/receipt/entry.h"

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

/* A sink that keeps in `ends` what the signed excerpt of its stream holds: the whole stream up to
 * LOG_EXCERPT_BYTES, and past that the first and the last bytes in equal halves. */
struct sink capture_ends_sink(struct buffer *ends);

/* Appends a stored log to an empty buffer, cut as above if it is longer than `limit`, which is at
 * most LOG_EXCERPT_BYTES. Of a log that has a signed excerpt, only the excerpt is read. */
int capture_excerpt(struct store *store, const struct entry_stream *stream, size_t limit,
                    struct buffer *to, struct error *err);
