/* Makes and reads the excerpt of a run's stdout or stderr. The excerpt is the whole stream up to
 * LOG_EXCERPT_BYTES. For a longer stream it is the first and the last bytes, in equal halves. The
 * run's record signs the excerpt, so that long output can be checked and shown without reading all
 * of it. */
#pragma once

#include "artifacts/receipt/entry.h"

/* Returns a sink that keeps, in `ends`, the excerpt of all that is written to it. */
struct sink output_excerpt_sink(struct buffer *ends);

/* Appends a stored log to an empty buffer. A log that is longer than `limit` loses its middle.
 * `limit` is at most LOG_EXCERPT_BYTES. */
int output_excerpt_read(struct store *store, const struct entry_stream *stream, size_t limit,
                        struct buffer *to, struct error *err);

/* Appends the line that stands for the bytes that were cut from the middle of a log. */
void output_excerpt_mark_cut(struct buffer *to, uint64_t bytes);
