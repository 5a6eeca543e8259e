#include "executor/setup/stdio_pipes.h"

#include <fcntl.h>

static int open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    /* Opening /dev/stdout checks the pipe's mode, and gVisor knows none of the host's ids. Only
     * those who hold a pipe can find it. */
    return fchmod(ends[0], 0666);
}

/* Gives the write end of a pipe that nobody reads. Its mode keeps the command from opening it again
 * through /dev/stdin, which for /dev/null would succeed and read as an empty file. */
static int open_unreadable(int *write_end)
{
    OWNED_FD read_end = -1;
    return open_pipe(&read_end, write_end) < 0 ? -1 : fchmod(*write_end, 0);
}

static int open_stdin(struct pipes *pipes, const struct job *job)
{
    int source = job->stdin_fd;
    if (source < 0 && job->stdin_fails)
        return open_unreadable(&pipes->inner[0]);
    if (source < 0)
        return pipes->inner[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pipes->pumps[0].from = fcntl(source, F_DUPFD_CLOEXEC, 0);
    return pipes->pumps[0].from < 0 ? -1 : open_pipe(&pipes->inner[0], &pipes->pumps[0].to);
}

int pipes_open(struct pipes *pipes, const struct job *job, struct error *err)
{
    for (size_t i = 0; i < 3; i++) {
        pipes->inner[i] = -1;
        pipes->pumps[i] = (struct pump){-1, -1, .sink = i > 0 ? &job->streams[i - 1] : NULL};
    }
    if (open_stdin(pipes, job) < 0 || open_pipe(&pipes->pumps[1].from, &pipes->inner[1]) < 0 ||
        open_pipe(&pipes->pumps[2].from, &pipes->inner[2]) < 0)
        return error_errno(err, errno, "cannot make the container's pipes");
    return 0;
}

/* A sink that fails keeps its own record of why. Here it only means that the pipe closes. */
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

int pipes_start(struct pipes *pipes, struct error *err)
{
    int failure = 0;
    for (size_t i = 0; i < 3; i++) {
        struct pump *pump = &pipes->pumps[i];
        fd_close(&pipes->inner[i]);
        if (pump->from >= 0 && failure == 0)
            failure = thread_start(&pump->thread, run_pump, pump);
    }
    return failure
               ? error_errno(err, failure, "cannot start a thread (out of memory or of processes)")
               : 0;
}

void pipes_close(struct pipes *pipes)
{
    for (size_t i = 0; i < 3; i++) {
        struct pump *pump = &pipes->pumps[i];
        fd_close(&pipes->inner[i]);
        thread_join(&pump->thread);
        fd_close(&pump->from);
        fd_close(&pump->to);
    }
}
