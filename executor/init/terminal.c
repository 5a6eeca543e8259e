#include "executor/init/terminal.h"

#include <fcntl.h>
#include <termios.h>
#include <time.h>

#include "base/auto_cleanup.h"

enum {
    /* A terminal holds less than this, so any further bytes are a background process's. */
    MAX_FLUSHED_BYTES = 256 * 1024,
};

int terminal_open(struct terminal *terminal, struct winsize size, int *input, int *output)
{
    *terminal = (struct terminal){.master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC),
                                  .input = fd_take(input),
                                  .output = fd_take(output)};
    char path[32];
    if (terminal->master < 0 || unlockpt(terminal->master) < 0 ||
        (errno = ptsname_r(terminal->master, path, sizeof path)) ||
        ioctl(terminal->master, TIOCSWINSZ, &size) < 0 ||
        fcntl(terminal->master, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(terminal->input, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(terminal->output, F_SETFL, O_NONBLOCK) < 0)
        return -1;
    return open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

void terminal_close(struct terminal *terminal)
{
    fd_close(&terminal->master);
    fd_close(&terminal->input);
    fd_close(&terminal->output);
}

static bool is_empty(const struct terminal_buffer *buffer)
{
    return buffer->start == buffer->end;
}

void terminal_watch(const struct terminal *terminal, struct pollfd events[static TERMINAL_EVENTS])
{
    short wanted = (short)((is_empty(&terminal->shown) ? POLLIN : 0) |
                           (is_empty(&terminal->typed) ? 0 : POLLOUT));
    bool is_used = !terminal->has_no_user;
    events[0] = (struct pollfd){.fd = wanted && is_used ? terminal->master : -1, .events = wanted};
    events[1] = (struct pollfd){.fd = is_empty(&terminal->typed) && is_used ? terminal->input : -1,
                                .events = POLLIN};
    events[2] = (struct pollfd){.fd = is_empty(&terminal->shown) ? -1 : terminal->output,
                                .events = POLLOUT};
}

bool terminal_needs_timer(const struct terminal *terminal)
{
    return terminal->input < 0 || terminal->has_no_user;
}

/* Refills an empty buffer. Returns false at the end of the descriptor. */
static bool fill(struct terminal_buffer *buffer, int from)
{
    if (!is_empty(buffer))
        return true;
    ssize_t size = read(from, buffer->bytes, sizeof buffer->bytes);
    buffer->start = 0;
    buffer->end = size > 0 ? (size_t)size : 0;
    return size > 0 || (size < 0 && errno == EAGAIN);
}

/* Bytes that nobody will ever read are dropped. */
static void drain(struct terminal_buffer *buffer, int to)
{
    if (is_empty(buffer))
        return;
    ssize_t size = write(to, buffer->bytes + buffer->start, buffer->end - buffer->start);
    if (size >= 0 || errno != EAGAIN)
        buffer->start = size < 0 ? buffer->end : buffer->start + (size_t)size;
}

/* A terminal has no end of file, only a key that ends one read. The key is typed again and again,
 * because a program loses it if it changes the terminal's mode before it reads. */
static void type_end_of_input(struct terminal *terminal)
{
    struct timespec now;
    struct termios mode;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    bool is_due = terminal->next_end_of_input_ms > 0 && ms >= terminal->next_end_of_input_ms;
    if (is_due && is_empty(&terminal->typed) && tcgetattr(terminal->master, &mode) == 0)
        terminal->typed = (struct terminal_buffer){.bytes = {(char)mode.c_cc[VEOF]}, .end = 1};
    if (is_due || terminal->next_end_of_input_ms == 0)
        terminal->next_end_of_input_ms = ms + TERMINAL_END_OF_INPUT_MS;
}

void terminal_serve(struct terminal *terminal)
{
    if (terminal->input >= 0 && !fill(&terminal->typed, terminal->input))
        fd_close(&terminal->input);
    if (terminal->input < 0)
        type_end_of_input(terminal);
    drain(&terminal->typed, terminal->master);
    terminal->has_no_user = !fill(&terminal->shown, terminal->master);
    drain(&terminal->shown, terminal->output);
}

bool terminal_flush(struct terminal *terminal)
{
    fd_close(&terminal->input);
    terminal->typed.start = terminal->typed.end;
    for (;;) {
        drain(&terminal->shown, terminal->output);
        if (!is_empty(&terminal->shown))
            return false;
        fill(&terminal->shown, terminal->master);
        terminal->flushed += terminal->shown.end;
        if (is_empty(&terminal->shown) || terminal->flushed > MAX_FLUSHED_BYTES)
            return true;
    }
}
