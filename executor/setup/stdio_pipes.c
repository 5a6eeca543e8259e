#include "executor/setup/stdio_pipes.h"

#include <fcntl.h>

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
    return pipes->pumps[0].from < 0 ? -1 : open_pipe(&pipes->inner[0], &pipes->pumps[0].to);
}

/* A sink that fails records its own error, so the pump only closes the pipe. */
static void *run_pump(void *context)
{
    struct pump *pump = context;
    struct sink feed = sink_to_fd(&pump->to);
    struct error ignored;
    io_drain(pump->from, UINT64_MAX, pump->sink ? pump->sink : &feed, &ignored);
    fd_close(&pump->from);
    fd_close(&pump->to);
    return NULL;
}

int stdio_pipes_open(struct stdio_pipes *pipes, const struct exec_request *request,
                     struct error *err)
{
    pipes->opened = true;
    for (size_t i = 0; i < 3; i++) {
        pipes->inner[i] = -1;
        pipes->pumps[i] =
            (struct pump){.from = -1, .to = -1, .sink = i > 0 ? &request->streams[i - 1] : NULL};
    }
    if (open_stdin(pipes, request) < 0 || open_pipe(&pipes->pumps[1].from, &pipes->inner[1]) < 0 ||
        open_pipe(&pipes->pumps[2].from, &pipes->inner[2]) < 0)
        return error_errno(err, errno, "cannot make the container's pipes");
    for (struct pump *pump = pipes->pumps; pump < pipes->pumps + 3; pump++) {
        int failure = pump->from < 0 ? 0 : thread_start(&pump->thread, run_pump, pump);
        if (failure)
            return error_errno(err, failure,
                               "cannot start a thread (out of memory or of processes)");
    }
    return 0;
}

void stdio_pipes_close_inner(struct stdio_pipes *pipes)
{
    for (size_t i = 0; i < 3; i++)
        fd_close(&pipes->inner[i]);
}

void stdio_pipes_close(struct stdio_pipes *pipes)
{
    if (!pipes->opened)
        return;
    stdio_pipes_close_inner(pipes);
    for (size_t i = 0; i < 3; i++) {
        struct pump *pump = &pipes->pumps[i];
        thread_join(&pump->thread);
        fd_close(&pump->from);
        fd_close(&pump->to);
    }
}
