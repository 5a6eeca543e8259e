/* Prints all output of the command line, so that no text that untrusted code chose can control a
 * terminal or forge a line of Outseal's own.
 *
 * Lines of text and JSON are always escaped. A stream of bytes, such as a stored file or a run's
 * output, is escaped only if it goes to a terminal, and is otherwise written unchanged. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/io.h"
#include "base/terminal_filter.h"

/* Prints one line, with all of it escaped. */
void output_line(FILE *to, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails if anything printed so far could not be written. */
int output_finish(struct error *err);
void output_failure(const struct error *err); /* Prints the last line of a command that failed. */

/* Prints a value on one line, and takes ownership of the value. */
int output_json(json_t *value, struct error *err);
/* Prints a JSON array one item at a time, if `json` is set. After a failure the array is left
 * unclosed, so that a partial list does not parse. */
struct output_list {
    bool json;
    size_t count;
};

/* Takes ownership of `value`. */
int output_list_add(struct output_list *listing, json_t *value, struct error *err);
void output_list_end(const struct output_list *listing);

/* Writes stored or live bytes to a descriptor. The bytes are escaped only if the descriptor is a
 * terminal. */
struct output_stream {
    int fd;
    bool terminal;
    bool mid_line;
    int cancel_fd; /* Once this is readable, a reader that has stalled is not waited for. */
    bool abandoned;
    int failure;         /* This is the errno of a write that failed. */
    bool is_interactive; /* Set this to let colours and cursor movement reach the terminal. */
    struct terminal_filter filter;
};

struct sink output_stream_open(struct output_stream *stream, int fd, int cancel_fd);
void output_stream_close(struct output_stream *stream);
