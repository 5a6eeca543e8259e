/* Carries what a server's caller types to a command that runs in a session: more of its stdin, and
 * new sizes for its terminal. Each piece of stdin comes with its offset, so that a request which is
 * repeated after a broken connection adds nothing twice. */
#pragma once

#include <stdatomic.h>

#include "broker/run/run.h"

/* Zeroed, this has not been opened. */
struct live_input {
    bool is_open;
    int stdin_pipe[2];
    int resize_pipe[2];
    atomic_flag is_in_use;   /* Whoever sets this may write to stdin, and change the next fields. */
    _Atomic uint64_t offset; /* how much of stdin has been passed on */
    atomic_bool stdin_is_closed;
};

/* Makes the pipes, and points the request at them. */
int live_input_open(struct live_input *input, struct run_request *request, struct error *err);
/* Call this when the command has ended, so that a write fails and does not wait. */
void live_input_stop(struct live_input *input);
void live_input_close(struct live_input *input);

/* One request's worth of input. */
struct live_input_piece {
    uint64_t offset;
    struct buffer bytes;
    bool ends_stdin;
    struct winsize terminal; /* has no rows if the size stays as it is */
};

/* Passes the piece on, and waits while the command does not read. Returns 1, or 0 if stdin is now
 * closed. `offset` gets how much of stdin has been passed on in all. A piece that only resizes the
 * terminal never waits, and may come while another piece is waiting. */
int live_input_write(struct live_input *input, const struct live_input_piece *piece, int cancel_fd,
                     uint64_t *offset, struct error *err);
