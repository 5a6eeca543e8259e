#include "executor/supervise/exec.h"

#include <string.h>

#include "base/mutex.h"
#include "executor/setup/stdio_pipes.h"
#include "executor/supervise/limit_watchdog.h"

/* Sets `delivered` unless the init is gone. A missing init is not an error here, because the
 * watchdog notices it too, and the container's stderr then gives the reason. */
static int send_command(struct container *container, const struct exec_request *request,
                        struct stdio_pipes *pipes, bool *delivered, struct error *err)
{
    MUTEX_GUARD(&container->mutex);
    if (container->has_command || !container->running)
        return error_set(err, ERROR_CONFLICT, "a container runs only one command; create another");
    if (container->pause_count > 0)
        return error_set(err, ERROR_CONFLICT, "the container is paused; resume it first");
    if (machine_files_fill(&container->machine, err) < 0)
        return -1;
    /* The pipes are opened only now, because they start to consume the caller's stdin at once. */
    if (stdio_pipes_open(pipes, request, err) < 0)
        return -1;
    *delivered = init_client_exec(&container->init, request, pipes->inner, -1);
    if (!*delivered && errno != EPIPE && errno != ECONNRESET)
        return error_errno(err, errno, "cannot reach the container's init");
    container->has_command = true;
    return 0;
}

int exec_explain_failure(const struct container *container, bool started, struct error *err)
{
    char output[512] = "";
    if (pread(container->error_fd, output, sizeof output - 1, 0) < 0)
        return -1;
    if (!started)
        return container->explain_start_failure(output, err);
    return output[0] ? error_wrap(err, "%.*s", (int)strcspn(output, "\n"), output) : -1;
}

int exec_refuse_cwd(const char *cwd, int cause, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "cannot start in %s%s: %s; give --cwd a folder that the container has",
                     cwd[0] == '/' ? "" : "/outbox/", cwd, strerror(cause));
}

int exec_in_container(struct container *container, const struct exec_request *request,
                      struct exec_outcome *outcome, struct error *err)
{
    OWNED(stdio_pipes_close) struct stdio_pipes pipes = {0};
    struct kernel_memory baseline = kernel_memory_start();
    bool delivered = false;
    if (send_command(container, request, &pipes, &delivered, err) < 0)
        return -1;
    stdio_pipes_close_inner(&pipes);
    int result = watchdog_run(container, request, baseline, outcome, err);
    if (container->init.report.type == INIT_NO_CWD)
        return exec_refuse_cwd(request->cwd ?: ".", (int)container->init.report.code, err);
    memcpy(outcome->unresolved, container->init.report.unresolved, sizeof outcome->unresolved - 1);
    outcome->started = delivered && container->init.ready;
    return result < 0 ? exec_explain_failure(container, outcome->started, err) : 0;
}
