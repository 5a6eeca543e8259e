#include "executor/supervise/session_container.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "executor/setup/standard_mounts.h"
#include "executor/setup/stdio_pipes.h"
#include "executor/supervise/amounts.h"
#include "executor/supervise/exec.h"
#include "executor/supervise/limit_watchdog.h"
#include "executor/supervise/proc_stats.h"

enum {
    PAUSE_TIMEOUT_MS = 1000,
};

int session_container_await(struct container *container, struct error *err)
{
    MUTEX_GUARD(&container->mutex);
    struct init_client *init = &container->init;
    if (machine_files_fill(&container->machine, err) < 0)
        return -1;
    uint64_t end = clock_ms() + WATCHDOG_START_TIMEOUT_MS;
    while (!init->ready && !init->ended && io_await(init->control, (int)excess(end, clock_ms())))
        init_client_receive(init);
    /* A request is sent with the mutex held, so it must not wait for an init that is frozen. */
    if (init->ready && fcntl(init->control, F_SETFL, O_NONBLOCK) == 0)
        return 0;
    error_record(err, ERROR_SYSTEM, "the container did not become ready");
    return exec_explain_failure(container, false, err);
}

int session_container_watch(struct container *container, int cancel_fd,
                            struct exec_outcome *outcome, struct error *err)
{
    struct exec_request whole = {.timeout_ms = container->spec.session_ms, .cancel_fd = cancel_fd};
    int result = watchdog_run(container, &whole, kernel_memory_start(), outcome, err);
    memcpy(outcome->unresolved, container->init.report.unresolved, sizeof outcome->unresolved - 1);
    outcome->started = true;
    return result < 0 ? exec_explain_failure(container, true, err) : 0;
}

static bool send_descriptor(struct container *container, enum init_request type, uint16_t port,
                            int fd)
{
    MUTEX_GUARD(&container->mutex);
    struct init_session_request request;
    memset(&request, 0, sizeof request); /* The padding is sent too. */
    request.type = (char)type;
    request.port = port;
    errno = ECONNRESET;
    return container->running &&
           init_send(container->init.control, &request, sizeof request, &fd, 1);
}

/* Returns 0 with the command's socket in `socket`, or what session_container_exec should. */
static int start_command(struct container *container, const struct exec_request *request,
                         struct stdio_pipes *pipes, int *socket, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "cannot make a socket");
    *socket = ends[0];
    OWNED_FD theirs = ends[1];
    if (stdio_pipes_open(pipes, request, err) < 0)
        return -1;
    MUTEX_GUARD(&container->mutex);
    if (!container->running)
        return SESSION_CONTAINER_ENDED;
    bool is_gvisor = container->init.views[INIT_VIEW_PROC] < 0;
    if (request->terminal.ws_row && is_gvisor)
        return error_set(err, ERROR_REFUSED,
                         "a command under gVisor cannot have a terminal, because programs hang on "
                         "gVisor's terminals; use --stdin in place of --tty, or another runtime");
    if (init_client_exec(&container->init, request, pipes->inner, theirs))
        return 0;
    return errno == EPIPE || errno == ECONNRESET
               ? SESSION_CONTAINER_ENDED
               : error_errno(err, errno, "cannot reach the container's init");
}

static void ask_init(int socket, bool kills, struct winsize terminal)
{
    struct init_command_request request;
    memset(&request, 0, sizeof request);
    request.kills = kills;
    request.terminal = terminal;
    send(socket, &request, sizeof request, MSG_NOSIGNAL | (kills ? 0 : MSG_DONTWAIT));
}

/* Waits until the command ends by itself, and returns true. Otherwise sets the outcome's status. */
static bool await_end(const struct exec_request *request, int socket, struct exec_outcome *outcome)
{
    struct pollfd events[] = {
        {.fd = socket, .events = POLLIN},
        {.fd = request->cancel_fd, .events = POLLIN},
        {.fd = request->terminal.ws_row ? request->resize_fd : -1, .events = POLLIN},
    };
    for (uint64_t deadline = clock_ms() + request->timeout_ms;;) {
        poll(events, COUNT_OF(events), (int)smaller(excess(deadline, clock_ms()), INT_MAX));
        if (events[0].revents)
            return true;
        if (events[1].revents || clock_ms() >= deadline) {
            outcome->status = events[1].revents ? EXEC_CANCELLED : EXEC_TIMEOUT;
            return false;
        }
        struct winsize size;
        if (events[2].revents && read(events[2].fd, &size, sizeof size) == sizeof size)
            ask_init(socket, false, size);
        else if (events[2].revents)
            events[2].fd = -1;
    }
}

static int refuse_start(const struct container *container, int cause, struct error *err)
{
    if (cause != EAGAIN)
        return error_errno(err, cause, "cannot start the command");
    return error_set(err, ERROR_CONFLICT,
                     "the session is using all %s of its processes; wait for some to end, or stop "
                     "it and start one with a higher --pids",
                     units_count(container->spec.limits.of[LIMIT_PIDS]).text);
}

static int run_command(struct container *container, const struct exec_request *request,
                       struct exec_outcome *outcome, struct error *err)
{
    OWNED(stdio_pipes_close) struct stdio_pipes pipes = {0};
    OWNED_FD socket = -1;
    uint64_t began = clock_ms();
    int started = start_command(container, request, &pipes, &socket, err);
    if (started != 0)
        return started;
    stdio_pipes_close_inner(&pipes);
    bool ended_by_itself = await_end(request, socket, outcome);
    if (!ended_by_itself)
        ask_init(socket, true, request->terminal);
    struct init_report report = {0};
    /* An init that closes the socket with a request unread resets it, but its report stays. */
    while (recv(socket, &report, sizeof report, 0) < 0 && (errno == EINTR || errno == ECONNRESET))
        ;
    outcome->wall_ms = clock_ms() - began;
    stdio_pipes_finish(&pipes);
    for (size_t i = 1; i < COUNT_OF(pipes.pumps); i++)
        if (pipes.pumps[i].from >= 0)
            send_descriptor(container, INIT_DISCARD, 0, pipes.pumps[i].from);

    if (report.type == INIT_NO_CWD)
        return exec_refuse_cwd(request->cwd ?: ".", (int)report.code, err);
    if (report.type == INIT_NOT_STARTED)
        return refuse_start(container, (int)report.code, err);
    outcome->started = true;
    outcome->cpu_ms = report.cpu_ms;
    outcome->peak_memory = report.peak_memory;
    memcpy(outcome->unresolved, report.unresolved, sizeof outcome->unresolved - 1);
    if (ended_by_itself)
        init_client_read_exit(&report, outcome);
    return !report.type || cgroup_ran_out_of_memory(container->cgroup) ? SESSION_CONTAINER_ENDED
                                                                       : 0;
}

int session_container_exec(struct container *container, const struct exec_request *request,
                           struct exec_outcome *outcome, struct error *err)
{
    int result = ++container->command_count <= INIT_MAX_COMMANDS
                     ? run_command(container, request, outcome, err)
                     : error_set(err, ERROR_BUSY,
                                 "the session is running %d commands, which is the most; wait for "
                                 "one to end",
                                 INIT_MAX_COMMANDS);
    container->command_count--;
    return result;
}

int session_container_connect(struct container *container, uint16_t port)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    OWNED_FD ours = ends[0];
    OWNED_FD theirs = ends[1];
    return send_descriptor(container, INIT_CONNECT, port, theirs) ? fd_take(&ours) : -1;
}

const char *session_container_pause_name(enum pause_kind kind)
{
    static const char *const names[] = {[PAUSE_FREEZER] = "freezer",
                                        [PAUSE_SIGNALS] = "signals",
                                        [PAUSE_INCOMPLETE] = "incomplete",
                                        [PAUSE_ENDED] = "ended"};
    return names[kind];
}

/* The host cannot see gVisor's processes, so there the init's answer to the pause has to do. */
enum pause_kind session_container_check_pause(struct container *container)
{
    MUTEX_GUARD(&container->mutex);
    if (!container->running || container->init.ended)
        return PAUSE_ENDED;
    if (container->thawer > 0)
        return cgroup_is_frozen(container->cgroup) ? PAUSE_FREEZER : PAUSE_INCOMPLETE;
    return proc_stats_all_stopped(container->init.views[INIT_VIEW_PROC]) ? PAUSE_SIGNALS
                                                                         : PAUSE_INCOMPLETE;
}

enum pause_kind session_container_pause(struct container *container)
{
    container_pause(container);
    enum pause_kind kind;
    for (uint64_t end = clock_ms() + PAUSE_TIMEOUT_MS;
         (kind = session_container_check_pause(container)) == PAUSE_INCOMPLETE &&
         clock_ms() < end;) {
        /* A second pause stops whatever has woken itself. */
        container_pause(container);
        container_resume(container);
        clock_sleep_ms(1);
    }
    return kind;
}

bool session_container_fits(struct container *container, const struct stat_tree *stat_tree)
{
    struct disk_usage quota = container->quota_at_start;
    disk_usage_count(&quota, stat_tree, 0);
    if (!quota.excess[0])
        return true;
    MUTEX_GUARD(&container->mutex);
    memcpy(container->found_excess, quota.excess, sizeof container->found_excess);
    return false;
}

bool session_container_has_room(const struct container *container, const struct dir_usage *added,
                                const struct dir_usage *freed)
{
    struct disk_usage quota = container->quota_at_start;
    disk_usage_count(&quota, NULL, 0);
    return !quota.excess[0] &&
           quota.used.bytes + added->bytes <= quota.allowed.bytes + freed->bytes &&
           quota.used.occupied + added->occupied <= quota.allowed.occupied + freed->occupied &&
           quota.used.entries + added->entries <= quota.allowed.entries + freed->entries;
}

void session_container_list_mount_points(struct container *container, struct buffer *paths)
{
    MUTEX_GUARD(&container->mutex);
    for (const char *path = NULL; (path = buffer_next_item(&container->made_in_home, path));)
        buffer_append_item(paths, path + strlen(STANDARD_HOME "/"));
}
