#include "executor/setup/stdio_pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

static int open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    /* Opening /dev/stdout checks the pipe's mode, and gVisor knows none of the host's ids. The open
     * mode is safe, because only a process that holds a pipe can find it. */
    return fchmod(ends[0], 0666);
}

/* Opens the write end of a pipe that nobody reads, on which a read fails. The pipe's mode keeps the
 * command from reopening it for reading through /dev/stdin. */
static int open_unreadable(int *write_end)
{
    OWNED_FD read_end = -1;
    return open_pipe(&read_end, write_end) < 0 ? -1 : fchmod(*write_end, 0);
}

static int open_stdin(struct stdio_pipes *pipes, const struct exec_request *request)
{
    int source = request->stdin_fd;
    if (source < 0 && request->stdin_fails)
        return open_unreadable(&pipes->inner[0]);
    if (source < 0)
        return pipes->inner[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pipes->pumps[0].from = fcntl(source, F_DUPFD_CLOEXEC, 0);
    if (pipes->pumps[0].from < 0 || open_pipe(&pipes->inner[0], &pipes->pumps[0].to) < 0)
        return -1;
    return fcntl(pipes->pumps[0].to, F_SETFL, O_NONBLOCK);
}

/* The code can open its own pipe for reading and take the bytes, so no read of it may wait. */
static int open_output(struct stdio_pipes *pipes, enum exec_stream stream)
{
    int *from = &pipes->pumps[1 + stream].from;
    return open_pipe(from, &pipes->inner[1 + stream]) < 0 ? -1 : fcntl(*from, F_SETFL, O_NONBLOCK);
}

/* A background process may hold the command's stdin and never read it, so this write can be
 * stopped. */
static int write_stdin(void *context, const void *data, size_t size, struct error *err)
{
    const struct pump *pump = context;
    if (sink_write(pump->sink, data, size, err) < 0)
        return -1;
    return io_write_until(pump->to, pump->pipes->stop, data, size) < 0 ? io_cancelled(err) : 0;
}

/* Passes on the bytes that the pipe holds now, and none that are written later. Returns whether a
 * process still has the pipe open. */
static bool drain_pending(const struct pump *pump)
{
    char block[16 * 1024];
    int pending = 0;
    ioctl(pump->from, FIONREAD, &pending);
    for (size_t left = (size_t)pending; left > 0;) {
        ssize_t size = read(pump->from, block, left < sizeof block ? left : sizeof block);
        if (size <= 0 || sink_write(pump->sink, block, (size_t)size, &(struct error){0}) < 0)
            break;
        left -= (size_t)size;
    }
    struct pollfd event = {.fd = pump->from};
    return poll(&event, 1, 0) == 0;
}

/* An output's sink that fails records its own error, so the pump only closes the pipe. */
static void *run_pump(void *context)
{
    struct pump *pump = context;
    bool is_stdin = pump->to >= 0;
    struct sink feed = {write_stdin, pump};
    struct error failure = {0};
    io_drain_until(pump->from, pump->pipes->stop, UINT64_MAX, is_stdin ? &feed : pump->sink,
                   &failure);
    if (is_stdin && failure.message[0] && failure.code != ECANCELED) {
        pump->failure = failure;
        eventfd_write(pump->pipes->stdin_failed, 1);
        io_await(pump->pipes->stop, -1);
    }
    if (is_stdin || failure.code != ECANCELED || !drain_pending(pump))
        fd_close(&pump->from);
    fd_close(&pump->to);
    return NULL;
}

int stdio_pipes_open(struct stdio_pipes *pipes, const struct exec_request *request,
                     struct error *err)
{
    pipes->opened = true;
    pipes->stop = eventfd(0, EFD_CLOEXEC);
    pipes->stdin_failed = eventfd(0, EFD_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(pipes->pumps); i++) {
        pipes->inner[i] = -1;
        pipes->pumps[i] =
            (struct pump){.from = -1,
                          .to = -1,
                          .pipes = pipes,
                          .sink = i > 0 ? &request->streams[i - 1] : &request->stdin_copy};
    }
    if (pipes->stop < 0 || pipes->stdin_failed < 0 || open_stdin(pipes, request) < 0 ||
        open_output(pipes, EXEC_STDOUT) < 0 || open_output(pipes, EXEC_STDERR) < 0 ||
        (request->streams[EXEC_RESULT].write && open_output(pipes, EXEC_RESULT) < 0))
        return error_errno(err, errno, "cannot make the container's pipes");
    for (struct pump *pump = pipes->pumps; pump < pipes->pumps + COUNT_OF(pipes->pumps); pump++) {
        int failure = pump->from < 0 ? 0 : thread_start(&pump->thread, run_pump, pump);
        if (failure)
            return error_errno(err, failure,
                               "cannot start a thread (out of memory or of processes)");
    }
    return 0;
}

void stdio_pipes_close_inner(struct stdio_pipes *pipes)
{
    for (size_t i = 0; i < COUNT_OF(pipes->pumps); i++)
        fd_close(&pipes->inner[i]);
}

void stdio_pipes_finish(struct stdio_pipes *pipes)
{
    stdio_pipes_close_inner(pipes);
    eventfd_write(pipes->stop, 1);
    for (size_t i = 0; i < COUNT_OF(pipes->pumps); i++)
        thread_join(&pipes->pumps[i].thread);
}

void stdio_pipes_close(struct stdio_pipes *pipes)
{
    if (!pipes->opened)
        return;
    stdio_pipes_finish(pipes);
    fd_close(&pipes->stop);
    fd_close(&pipes->stdin_failed);
    for (struct pump *pump = pipes->pumps; pump < pipes->pumps + COUNT_OF(pipes->pumps); pump++) {
        fd_close(&pump->from);
        fd_close(&pump->to);
    }
}
