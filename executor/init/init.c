/* Implements the init, which is PID 1 of every container. The init confines itself, starts the
 * command, reaps orphans, relays egress, answers a few system calls, and reports how the command
 * ended. The program is static, so that it runs in any image, and is embedded in the broker.
 *
 * The command has the same user as the init. The report can be trusted only because the init is not
 * dumpable, which denies the command /proc/1/fd, pidfd_getfd and ptrace. */
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "base/auto_cleanup.h"
#include "executor/init/children.h"
#include "executor/init/command.h"
#include "executor/init/confinement.h"
#include "executor/init/control.h"
#include "executor/init/cpu_affinity.h"
#include "executor/init/docker_init.h"
#include "executor/init/intercept.h"
#include "executor/init/network.h"
#include "executor/init/session_loop.h"
#include "generated/filters.inc"

enum {
    FLUSH_TIMEOUT_S = 3,
    /* The watchdog looks through every descriptor, so there must not be millions. */
    MAX_OPEN_FILES = 16384,
    /* This is the kernel's default. The watchdog cannot see POSIX queues. */
    MAX_POSIX_QUEUE_BYTES = 819200,
};

static void confine(const struct init_spec *spec)
{
    require(prctl(PR_SET_DUMPABLE, 0) == 0, "shield itself");
    prctl(PR_SET_NAME, "outseal-init"); /* Otherwise ps would show a descriptor's number. */
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "give up new privileges");
    require(syscall(SYS_close_range, INIT_FD_CONTROL + 1, INT_MAX, 0) == 0, "close descriptors");
    require(fcntl(INIT_FD_CONTROL, F_SETFD, FD_CLOEXEC) == 0, "find its descriptors");

    /* Since Linux 5.14 this limit counts only the processes of this user namespace, which include
     * the init. */
    if (spec->pids > 0 && !spec->gvisor_user)
        cap_resource(RLIMIT_NPROC, spec->pids + 1);
    cap_resource(RLIMIT_NOFILE, MAX_OPEN_FILES);
    if (spec->samples_memory)
        cap_resource(RLIMIT_MSGQUEUE, MAX_POSIX_QUEUE_BYTES);
    /* One byte is too small for a core file, and unlike 0 it also keeps the host's core handler
     * from running. */
    cap_resource(RLIMIT_CORE, 1);
    umask(022);
}

/* Opens the views, and returns their number. The seccomp filter would refuse the netlink socket, so
 * this function runs before the filter is loaded. */
static size_t open_views(const struct init_spec *spec, int views[static INIT_VIEWS])
{
    static const char *const tables[INIT_VIEWS] = {
        [INIT_VIEW_SYSV_SEGMENTS] = "/proc/sysvipc/shm",
        [INIT_VIEW_SYSV_QUEUES] = "/proc/sysvipc/msg",
        [INIT_VIEW_SYSV_SEMAPHORES] = "/proc/sysvipc/sem",
    };
    if (spec->gvisor_user)
        return 0;
    views[INIT_VIEW_PIDFD] = (int)syscall(SYS_pidfd_open, getpid(), 0);
    views[INIT_VIEW_PROC] = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(views[INIT_VIEW_PIDFD] >= 0 && views[INIT_VIEW_PROC] >= 0, "open /proc");
    if (!spec->samples_memory)
        return INIT_VIEW_SOCKETS;

    views[INIT_VIEW_SOCKETS] = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    require(views[INIT_VIEW_SOCKETS] >= 0, "open a socket to measure the others by");
    size_t count = INIT_VIEW_SYSV_SEGMENTS;
    while (count < INIT_VIEWS && (views[count] = open(tables[count], O_RDONLY | O_CLOEXEC)) >= 0)
        count++;
    return count;
}

/* Returns whether the supervisor is still there. */
static bool serve_next(const struct init_spec *spec)
{
    char request;
    if (recv(INIT_FD_CONTROL, &request, 1, 0) != 1)
        return false;
    control_serve(spec, request);
    return true;
}

static struct init_report watch(const struct init_spec *spec, pid_t command, int children,
                                int timer)
{
    enum {
        OWN_EVENTS = 3
    };
    static struct pollfd events[OWN_EVENTS + INTERCEPT_MAX_EVENTS + NETWORK_MAX_EVENTS];
    events[0] = (struct pollfd){.fd = INIT_FD_CONTROL, .events = POLLIN};
    events[1] = (struct pollfd){.fd = timer, .events = POLLIN};
    events[2] = (struct pollfd){.fd = children, .events = POLLIN};
    for (;;) {
        struct pollfd *network = events + OWN_EVENTS + intercept_watch(events + OWN_EVENTS);
        size_t count = (size_t)(network - events) + network_watch(network);
        require(poll(events, count, -1) >= 0 || errno == EINTR, "wait");
        intercept_serve(events + OWN_EVENTS);
        network_serve(network);

        struct init_report report;
        for (pid_t ended; (ended = children_reap(children, &report)) > 0;)
            if (ended == command)
                return report;
        if (events[0].revents && !serve_next(spec))
            return (struct init_report){.type = INIT_STOPPED};
        if (events[1].revents)
            return (struct init_report){.type = INIT_OVERDUE};
    }
}

/* A program may exit as soon as the kernel has taken its last bytes. Those bytes are then still in
 * the container's sockets, so they are relayed before the end is reported. */
static void flush_relay(const struct init_spec *spec, int timer)
{
    enum {
        OWN_EVENTS = 2
    };
    struct pollfd events[OWN_EVENTS + NETWORK_MAX_EVENTS] = {
        {.fd = INIT_FD_CONTROL, .events = POLLIN},
        {.fd = timer, .events = POLLIN},
    };
    struct itimerspec timeout = {.it_value.tv_sec = FLUSH_TIMEOUT_S};
    if (!relay_is_sending() || timerfd_settime(timer, 0, &timeout, NULL) < 0)
        return;
    while (relay_is_sending() && !events[1].revents) {
        size_t count = OWN_EVENTS + network_watch(events + OWN_EVENTS);
        if (poll(events, count, -1) < 0 || (events[0].revents && !serve_next(spec)))
            return;
        network_serve(events + OWN_EVENTS);
    }
}

/* Finishes the container, loads the seccomp filters and tells the supervisor. The command starts
 * only after this report has been sent, so a supervisor that has closed the socket without seeing
 * the report knows that no command will ever run. */
static void become_ready(const struct init_spec *spec)
{
    require(network_open(spec), "open the relay");
    require(!spec->cpus || cpu_affinity_choose(spec->cpus, spec->pins_cpus), "list the CPUs");
    int views[INIT_VIEWS] = {0};
    size_t view_count = open_views(spec, views);
    load_filter(guard_filter, sizeof guard_filter);
    load_filter(allow_filter, sizeof allow_filter);
    struct init_report report = {.type = INIT_READY};
    require(init_send(INIT_FD_CONTROL, &report, sizeof report, views, view_count),
            "reach the supervisor");
}

/* Returns false if the supervisor closes the socket without sending a command. */
static bool await_exec(const struct init_spec *spec, int fds[static INIT_EXEC_FDS])
{
    for (char request; init_receive(INIT_FD_CONTROL, &request, 1, fds, INIT_EXEC_FDS, 0) == 1;) {
        if (request == INIT_EXEC)
            return true;
        control_serve(spec, request);
    }
    return false;
}

/* Returns a descriptor that turns readable when the supervisor should have ended the container. */
static int start_overdue_timer(uint64_t timeout_ms)
{
    uint64_t ms = timeout_ms + INIT_OVERDUE_GRACE_MS;
    struct itimerspec overdue = {
        .it_value = {.tv_sec = (time_t)(ms / 1000), .tv_nsec = (long)(ms % 1000 * 1000000)}};
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    require(timerfd_settime(timer, 0, &overdue, NULL) == 0, "set a timer");
    return timer;
}

static struct init_report run_command(const struct init_spec *spec)
{
    int fds[INIT_EXEC_FDS] = {-1, -1, -1, -1, -1, -1};
    if (!await_exec(spec, fds))
        _exit(125);
    OWNED(command_free) struct command command = command_read(fds[INIT_EXEC_COMMAND]);
    if (chdir(command.cwd) < 0)
        return (struct init_report){.type = INIT_NO_CWD, .code = (uint32_t)errno};
    int children = children_watch();
    int timer = start_overdue_timer(command.header.timeout_ms);

    int setup;
    pid_t child = command_start(spec, &command, fds, &setup);
    require(child >= 0, "start the command");
    command_finish_setup(spec, &setup);
    for (size_t i = 0; i < INIT_EXEC_FDS; i++)
        fd_close(&fds[i]);

    struct init_report report = watch(spec, child, children, timer);
    children_kill_all(&report);
    if (report.type == INIT_EXITED)
        flush_relay(spec, timer);
    return report;
}

static struct init_report run_session(const struct init_spec *spec)
{
    struct init_report report = {
        .type = session_loop(spec, children_watch(), start_overdue_timer(spec->session_ms))};
    children_kill_all(&report);
    return report;
}

int main(int argc, char **argv)
{
    errno = EPERM;
    require(getpid() == 1, "run except as PID 1");
    bool under_daemon = argc >= 2;
    struct init_spec spec;
    require(under_daemon ? join_supervisor(&spec)
                         : recv(INIT_FD_CONTROL, &spec, sizeof spec, 0) == sizeof spec,
            "reach the supervisor");
    if (under_daemon && !join_check_container(&spec, argv + 1))
        return 125;
    confine(&spec);
    become_ready(&spec);

    control_report_end(INIT_FD_CONTROL, spec.session_ms ? run_session(&spec) : run_command(&spec));
    for (char request; recv(INIT_FD_CONTROL, &request, 1, 0) > 0;)
        ;
    return 0;
}
