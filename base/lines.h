/* Splits a stream of bytes into lines of bounded length, and calls a function for each line. */
#pragma once

#include "base/io.h"

/* Set the first three fields, and zero the rest. Bytes after the last line feed stay in
 * `partial`. */
struct lines {
    int (*visit)(void *context, const char *line, size_t size, struct error *err);
    void *context;
    size_t longest; /* A longer line fails with ERROR_DAMAGED. */
    struct buffer partial;
};

#define OWNED_LINES OWNED(lines_free) struct lines

void lines_free(struct lines *lines);
struct sink lines_sink(struct lines *lines);
