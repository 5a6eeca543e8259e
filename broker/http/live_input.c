#include "broker/http/live_input.h"

#include <fcntl.h>
#include <limits.h>

int live_input_open(struct live_input *input, struct run_request *request, struct error *err)
{
    *input = (struct live_input){.is_open = true, .stdin_pipe = {-1, -1}, .resize_pipe = {-1, -1}};
    if ((request->streams_stdin && pipe2(input->stdin_pipe, O_CLOEXEC | O_NONBLOCK) < 0) ||
        (request->terminal && pipe2(input->resize_pipe, O_CLOEXEC | O_NONBLOCK) < 0))
        return error_errno(err, errno, "cannot take on a run");
    input->stdin_is_closed = !request->streams_stdin;
    request->stdin_fd = input->stdin_pipe[0];
    request->resize_fd = request->terminal ? &input->resize_pipe[0] : NULL;
    return 0;
}

void live_input_stop(struct live_input *input)
{
    if (!input->is_open)
        return;
    fd_close(&input->stdin_pipe[0]);
    fd_close(&input->resize_pipe[0]);
}

void live_input_close(struct live_input *input)
{
    if (!input->is_open)
        return;
    live_input_stop(input);
    fd_close(&input->stdin_pipe[1]);
    fd_close(&input->resize_pipe[1]);
}

/* A write of up to PIPE_BUF bytes is whole or does not happen, so the offset stays exact. */
static int write_stdin(struct live_input *input, const struct live_input_piece *piece,
                       int cancel_fd, struct error *err)
{
    int *pipe = &input->stdin_pipe[1];
    uint64_t end = piece->offset + piece->bytes.size;
    if (*pipe >= 0 && piece->offset > input->offset)
        return error_set(err, ERROR_CONFLICT, "stdin has had %s bytes; send from that offset",
                         units_count(input->offset).text);
    while (*pipe >= 0 && input->offset < end) {
        size_t size = end - input->offset < PIPE_BUF ? end - input->offset : PIPE_BUF;
        const char *data = piece->bytes.data + (input->offset - piece->offset);
        if (io_write_until(*pipe, cancel_fd, data, size) == 0)
            input->offset += size;
        else if (errno == ECANCELED)
            return io_cancelled(err);
        else
            fd_close(pipe);
    }
    if (piece->ends_stdin)
        fd_close(pipe);
    input->stdin_is_closed = *pipe < 0;
    return *pipe >= 0;
}

int live_input_write(struct live_input *input, const struct live_input_piece *piece, int cancel_fd,
                     uint64_t *offset, struct error *err)
{
    if (!input->is_open)
        return error_set(err, ERROR_CONFLICT,
                         "the run takes no input; start it with stream_stdin or terminal");
    if (piece->terminal.ws_row && input->resize_pipe[1] < 0)
        return error_set(err, ERROR_CONFLICT, "the run has no terminal; start it with terminal");
    /* A size that does not fit is dropped, since so many others are waiting before it. */
    struct winsize size = piece->terminal;
    while (size.ws_row && write(input->resize_pipe[1], &size, sizeof size) < 0 && errno == EINTR)
        ;
    if (piece->terminal.ws_row && piece->bytes.size == 0 && !piece->ends_stdin) {
        *offset = input->offset;
        return !input->stdin_is_closed;
    }
    if (atomic_flag_test_and_set(&input->is_in_use))
        return error_set(err, ERROR_BUSY, "other input is being passed on; send one at a time");
    int result = write_stdin(input, piece, cancel_fd, err);
    *offset = input->offset;
    atomic_flag_clear(&input->is_in_use);
    return result;
}
