/* Gives a session's command a pseudo-terminal inside the container, and copies between that
 * terminal and the pipes that lead to the broker. The init (PID 1) does the copying, so the
 * command never holds the caller's own terminal. None of these functions waits. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>

enum {
    TERMINAL_EVENTS = 3,
    /* After its input has ended, a terminal is served this often, so that it can type Ctrl-D. */
    TERMINAL_END_OF_INPUT_MS = 200,
};

/* Bytes that have been read from one descriptor, and not yet written to another. */
struct terminal_buffer {
    char bytes[4096];
    size_t start;
    size_t end;
};

struct terminal {
    int master;
    int input;  /* the pipe from the caller, or -1 after its end */
    int output; /* the pipe to the caller */
    struct terminal_buffer typed;
    struct terminal_buffer shown;
    bool has_no_user; /* The last process has closed the terminal. */
    long long next_end_of_input_ms;
    size_t flushed; /* how much terminal_flush has read */
};

/* Takes ownership of both pipes, and returns the command's side of the terminal, or -1 with errno
 * set. Call terminal_close afterwards, whatever the result. */
int terminal_open(struct terminal *terminal, struct winsize size, int *input, int *output);
void terminal_close(struct terminal *terminal);
/* Returns whether terminal_serve must also be called every TERMINAL_END_OF_INPUT_MS. That is so
 * once the input has ended, and while no process has the terminal open, since one may open it
 * again. */
bool terminal_needs_timer(const struct terminal *terminal);
/* Fills in the events to poll for. */
void terminal_watch(const struct terminal *terminal, struct pollfd events[static TERMINAL_EVENTS]);
/* Copies whatever can be copied now. */
void terminal_serve(struct terminal *terminal);
/* Passes on what a command wrote before it ended. Returns false while the caller has no room. */
bool terminal_flush(struct terminal *terminal);
