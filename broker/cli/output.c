#include "broker/cli/output.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>

#include "artifacts/receipt/signed_json.h"
#include "broker/cli/progress_bar.h"

enum {
    CANCELLED_PATIENCE_MS = 500,
};

static _Atomic bool line_lost; /* for want of memory */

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

int listing_add(struct listing *listing, json_t *value, struct error *err)
{
    return print_json(listing->count++ == 0 ? "[" : ",\n ", value, "", err);
}

void listing_end(const struct listing *listing)
{
    if (listing->json)
        printf("%s]\n", listing->count == 0 ? "[" : "");
}

static bool wait_for_room(const struct outlet *outlet)
{
    struct pollfd events[] = {{.fd = outlet->fd, .events = POLLOUT},
                              {.fd = outlet->cancel_fd, .events = POLLIN}};
    while (poll(events, COUNT_OF(events), -1) < 0 && errno == EINTR)
        ;
    return events[0].revents || poll(events, 1, CANCELLED_PATIENCE_MS) != 0;
}

/* A pipe that has room takes PIPE_BUF bytes without blocking, and may block on more. */
static int pass_on(struct outlet *outlet, const char *data, size_t size)
{
    if (outlet->cancel_fd < 0)
        return io_write(outlet->fd, data, size);
    for (size_t at = 0; at < size && !outlet->abandoned; at += PIPE_BUF) {
        outlet->abandoned = !wait_for_room(outlet);
        if (!outlet->abandoned &&
            io_write(outlet->fd, data + at, size - at < PIPE_BUF ? size - at : PIPE_BUF) < 0)
            return -1;
    }
    return 0;
}

static int write_to_outlet(void *context, const void *data, size_t size, struct error *err)
{
    struct outlet *outlet = context;
    OWNED_BUFFER filtered = {0};
    if (outlet->terminal) {
        text_filter_append(&outlet->filter, &filtered, data, size);
        data = filtered.data;
        size = filtered.size;
    }
    if (filtered.failed || pass_on(outlet, data, size) < 0) {
        outlet->failure = errno;
        return error_errno(err, errno, "cannot write the output");
    }
    if (size > 0)
        outlet->mid_line = ((const char *)data)[size - 1] != '\n';
    return 0;
}

struct sink outlet_open(struct outlet *outlet, int fd, int cancel_fd)
{
    *outlet = (struct outlet){.fd = fd, .terminal = isatty(fd), .cancel_fd = cancel_fd};
    return (struct sink){write_to_outlet, outlet};
}

void outlet_close(struct outlet *outlet)
{
    struct error ignored;
    if (outlet->filter.count > 0)
        write_to_outlet(outlet, "", 0, &ignored);
}
