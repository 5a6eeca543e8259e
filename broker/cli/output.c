#include "broker/cli/output.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>

#include "artifacts/receipt/json_values.h"
#include "broker/cli/progress_bar.h"

enum {
    CANCELLED_WAIT_MS = 500,
};

static _Atomic bool line_lost; /* A line could not be printed because memory ran out. */

void output_line(FILE *to, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = NULL;
    int size = vasprintf(&text, format, args);
    va_end(args);

    OWNED_BUFFER line = {0};
    if (size >= 0) {
        text_append_escaped(&line, text, (size_t)size);
        free(text);
    }
    progress_bar_hide();
    if (size >= 0 && !line.failed)
        fprintf(to, "%s\n", buffer_text(&line));
    else
        line_lost = true;
}

int output_finish(struct error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_errno(err, errno ? errno : EIO, "cannot write to stdout");
    return line_lost ? error_memory(err) : 0;
}

void output_failure(const struct error *err)
{
    line_lost = false;
    output_line(stderr, "outseal: %s", err->message);
    if (line_lost)
        fputs("outseal: out of memory\n", stderr);
}

static int print_json(const char *before, json_t *value, const char *after, struct error *err)
{
    OWNED_BUFFER text = {0};
    int result = value_dump(value, JSON_ENSURE_ASCII, &text, err);
    json_decref(value);
    progress_bar_hide();
    if (result == 0)
        printf("%s%s%s", before, text.data, after);
    return result;
}

int output_json(json_t *value, struct error *err)
{
    return print_json("", value, "\n", err);
}

int output_list_add(struct output_list *listing, json_t *value, struct error *err)
{
    return print_json(listing->count++ == 0 ? "[" : ",\n ", value, "", err);
}

void output_list_end(const struct output_list *listing)
{
    if (listing->json)
        printf("%s]\n", listing->count == 0 ? "[" : "");
}

static bool wait_for_room(const struct output_stream *stream)
{
    struct pollfd events[] = {{.fd = stream->fd, .events = POLLOUT},
                              {.fd = stream->cancel_fd, .events = POLLIN}};
    while (poll(events, COUNT_OF(events), -1) < 0 && errno == EINTR)
        ;
    return events[0].revents || poll(events, 1, CANCELLED_WAIT_MS) != 0;
}

/* A pipe that has room takes PIPE_BUF bytes without blocking, and may block on more. */
static int write_or_abandon(struct output_stream *stream, const char *data, size_t size)
{
    if (stream->cancel_fd < 0)
        return io_write(stream->fd, data, size);
    for (size_t at = 0; at < size && !stream->abandoned; at += PIPE_BUF) {
        stream->abandoned = !wait_for_room(stream);
        if (!stream->abandoned &&
            io_write(stream->fd, data + at, size - at < PIPE_BUF ? size - at : PIPE_BUF) < 0)
            return -1;
    }
    return 0;
}

static int write_to_stream(void *context, const void *data, size_t size, struct error *err)
{
    struct output_stream *stream = context;
    OWNED_BUFFER filtered = {0};
    if (stream->terminal) {
        if (!stream->is_interactive)
            text_filter_append(&stream->filter.text, &filtered, data, size);
        else if (size > 0)
            terminal_filter_append(&stream->filter, &filtered, data, size);
        else
            terminal_filter_finish(&stream->filter, &filtered);
        data = filtered.data;
        size = filtered.size;
    }
    if (filtered.failed || write_or_abandon(stream, data, size) < 0) {
        stream->failure = errno;
        return error_errno(err, errno, "cannot write the output");
    }
    if (size > 0)
        stream->mid_line = ((const char *)data)[size - 1] != '\n';
    return 0;
}

struct sink output_stream_open(struct output_stream *stream, int fd, int cancel_fd)
{
    *stream = (struct output_stream){.fd = fd, .terminal = isatty(fd), .cancel_fd = cancel_fd};
    return (struct sink){write_to_stream, stream};
}

void output_stream_close(struct output_stream *stream)
{
    struct error ignored;
    bool mid_line = stream->mid_line || stream->filter.text.count > 0;
    if (stream->filter.text.count > 0 || stream->filter.changed_modes)
        write_to_stream(stream, "", 0, &ignored);
    stream->mid_line = mid_line;
}
