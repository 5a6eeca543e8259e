/* Everything that the command line prints goes through here, so that no name, message or output
 * that code chose can drive a terminal or forge a line. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

/* Prints one line, with all of it escaped. */
void output_line(FILE *to, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails if anything printed so far could not be written. */
int output_finish(struct error *err);
void output_failure(const struct error *err); /* the last line of a command that failed */

/* Both take `value`. */
int output_json(json_t *value, struct error *err);
/* A JSON array that is printed as it is made. It is left open on failure, so as not to parse. */
struct listing {
    bool json;
    size_t count;
};

int listing_add(struct listing *listing, json_t *value, struct error *err);
void listing_end(const struct listing *listing);

/* Stored or live bytes on their way to a descriptor: unchanged, unless it is a terminal. */
struct outlet {
    int fd;
    bool terminal;
    bool mid_line;
    int cancel_fd; /* once this is readable, a reader who has stalled is not waited for */
    bool abandoned;
    int failure; /* the errno of a write */
    struct text_filter filter;
};

struct sink outlet_open(struct outlet *outlet, int fd, int cancel_fd);
void outlet_close(struct outlet *outlet);
