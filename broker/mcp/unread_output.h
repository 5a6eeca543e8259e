/* Keeps what a background command has written to stdout or stderr since the model last read it.
 * The buffer has a fixed size, so of a long stretch of output only the first and the last bytes are
 * kept. The caller provides the locking. */
#pragma once

#include "base/buffer.h"

enum {
    /* One answer of a tool has at most this much of each stream. */
    TOOL_STREAM_BYTES = 8 * 1024,
};

/* Zeroed, this is empty. */
struct unread_output {
    char data[TOOL_STREAM_BYTES];
    size_t size;
    uint64_t dropped; /* This many bytes are missing between the two halves of `data`. */
};

void unread_output_add(struct unread_output *output, const char *data, size_t size);
/* Returns whether there is at least one whole character to read. */
bool unread_output_has_text(const struct unread_output *output);
/* Moves the output to `to`, with a marker in the place of what was dropped, and returns how many
 * bytes were dropped. Unless the stream has ended, an incomplete UTF-8 character at the end is left
 * for the next call. */
uint64_t unread_output_take(struct unread_output *output, bool has_ended, struct buffer *to);
