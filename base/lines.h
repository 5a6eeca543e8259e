/* Cuts a stream into lines of bounded length. */
#pragma once

#include "base/io.h"

/* Set the first three, and zero the rest. What follows the last line feed stays in `partial`. */
struct lines {
    int (*visit)(void *context, const char *line, size_t size, struct error *err);
    void *context;
    size_t longest; /* a longer line is damage */
    struct buffer partial;
};

#define OWNED_LINES OWNED(lines_free) struct lines

void lines_free(struct lines *lines);
struct sink lines_sink(struct lines *lines);
