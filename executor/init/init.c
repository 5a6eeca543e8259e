/* Implements the init, which is PID 1 of every container. The init confines itself, starts the
 * command, reaps orphans, relays egress, answers a few system calls, and reports how the command
 * ended. The program is static, so that it runs in any image, and is embedded in the broker.
 *
 * The command has the same user as the init. The report can be trusted only because the init is not
 * dumpable, which denies the command /proc/1/fd, pidfd_getfd and ptrace. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/limits.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "executor/init/cpu_affinity.h"
#include "executor/init/docker_init.h"
#include "executor/init/intercept.h"
#include "executor/init/network.h"
#include "executor/init/resolver.h"

/* seccomp_allowlist.c writes this file at build time. It defines each `_filter` array used
 * below. */
#include "generated/filters.inc"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5) /* since Linux 5.19 */
#endif

enum {
    OVERDUE_GRACE_S = 1,
    FLUSH_TIMEOUT_S = 3,
    /* The watchdog looks through every descriptor, so there must not be millions. */
    MAX_OPEN_FILES = 16384,
    /* This is the kernel's default. The watchdog cannot see POSIX queues. */
    MAX_POSIX_QUEUE_BYTES = 819200,
};

struct parsed_command {
    struct init_command header;
    char **argv;
    char **environment;
    const char *cwd;
};

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "init: cannot %s: %s\n", what, strerror(errno));
    _exit(125);
}

static char **split_strings(char **at, uint32_t count)
{
    char **list = calloc((size_t)count + 1, sizeof *list);
    require(list, "read the command");
    for (uint32_t i = 0; i < count; i++, *at += strlen(*at) + 1)
        list[i] = *at;
    return list;
}

static struct parsed_command read_command(int file)
{
    struct stat status;
    require(fstat(file, &status) == 0, "read the command");
    char *at = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    require(at != MAP_FAILED, "read the command");

    struct parsed_command command;
    memcpy(&command.header, at, sizeof command.header);
    at += sizeof command.header;
    command.argv = split_strings(&at, command.header.argument_count);
    command.environment = split_strings(&at, command.header.variable_count);
    command.cwd = at;
    return command;
}

static void parsed_command_free(struct parsed_command *command)
{
    free(command->argv);
    free(command->environment);
}

static void cap_resource(int resource, rlim_t most)
{
    struct rlimit limit;
    require(getrlimit(resource, &limit) == 0, "read a resource limit");
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    require(setrlimit(resource, &limit) == 0, "set a resource limit");
}

/* Returns what the seccomp call returns. */
static int try_filter(const struct sock_filter *code, size_t size, unsigned long flags)
{
    struct sock_fprog program = {.len = (unsigned short)(size / sizeof *code),
                                 .filter = (struct sock_filter *)code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static void load_filter(const struct sock_filter *code, size_t size)
{
    require(try_filter(code, size, 0) == 0, "load the seccomp filter");
}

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

static void become_gvisor_user(const struct init_spec *spec)
{
    gid_t group = spec->gvisor_group;
    uid_t user = spec->gvisor_user;
    require(setgroups(0, NULL) == 0 && setresgid(group, group, group) == 0 &&
                setresuid(user, user, user) == 0,
            "drop root");
    cap_resource(RLIMIT_NPROC, spec->pids - 1); /* gVisor still counts this process as root's. */
    load_filter(gvisor_filter, sizeof gvisor_filter);
}

/* Loads the command's last filter, and sends its listener to the init. There can be no listener
 * under gVisor, or where a program outside the container already has one for this process. */
static void hand_calls_to_init(const struct init_spec *spec, int to_init)
{
    const struct sock_filter *code = spec->cpus ? affinity_filter : intercept_filter;
    size_t size = spec->cpus ? sizeof affinity_filter : sizeof intercept_filter;
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    int listener = -1;
    if (!spec->gvisor_user) {
        listener = try_filter(code, size, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
        if (listener < 0 && errno == EINVAL)
            listener = try_filter(code, size, flags);
    }
    if (listener < 0)
        load_filter(fallback_filter, sizeof fallback_filter);
    if (listener < 0 && spec->pins_cpus)
        load_filter(cpus_filter, sizeof cpus_filter);
    require(init_send(to_init, "", 1, &listener, listener >= 0), "reach the init");
}

static _Noreturn void become_command(const struct init_spec *spec,
                                     const struct parsed_command *command, const int *stdio,
                                     int to_init)
{
    sigset_t none;
    sigemptyset(&none);
    require(sigprocmask(SIG_SETMASK, &none, NULL) == 0 && setsid() >= 0, "start a session");
    require(!spec->pins_cpus || cpu_affinity_enter(), "choose CPUs");
    if (spec->samples_memory)
        load_filter(sampling_filter, sizeof sampling_filter);
    if (spec->acts_as_root)
        load_filter(root_filter, sizeof root_filter);
    if (spec->gvisor_user)
        become_gvisor_user(spec);
    hand_calls_to_init(spec, to_init);
    for (int fd = 0; fd <= 2; fd++)
        require(dup2(stdio[fd], fd) == fd, "connect the command");

    environ = command->environment;
    if (command->header.prefer_bash) {
        command->argv[0] = (char *)"bash";
        execvp(command->argv[0], command->argv);
        command->argv[0] = (char *)"sh";
    }
    execvp(command->argv[0], command->argv);
    bool absent = errno == ENOENT || errno == ENOTDIR;
    bool script = absent && strchr(command->argv[0], ' ');
    char target[PATH_MAX] = "";
    if (absent && readlink(command->argv[0], target, sizeof target - 1) > 0)
        fprintf(stderr, "outseal: %s is a link to %s, which leads nowhere in the container\n",
                command->argv[0], target);
    fprintf(stderr, "outseal: %s: %s%s\n", command->argv[0],
            absent ? "command not found" : strerror(errno),
            script ? "; a shell's command line needs 'sh -c' before it" : "");
    _exit(absent ? 127 : 126);
}

static void send_report(const struct init_report *report)
{
    send(INIT_FD_CONTROL, report, sizeof *report, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Pauses, resumes, counts or allocates. */
static void serve(const struct init_spec *spec, char request)
{
    if (request == INIT_GRANT_SPACE || request == INIT_REFUSE_SPACE)
        intercept_finish_allocation(request == INIT_GRANT_SPACE);
    if (request == INIT_PAUSE || request == INIT_RESUME)
        kill(-1, request == INIT_PAUSE ? SIGSTOP : SIGCONT);
    if (request == INIT_PAUSE || request == INIT_COUNT)
        send_report(
            &(struct init_report){.type = request == INIT_PAUSE ? INIT_PAUSED : INIT_COUNTED,
                                  .deleted_bytes = spec->gvisor_user ? join_count_deleted() : 0});
}

/* Returns whether the supervisor is still there. */
static bool serve_next(const struct init_spec *spec)
{
    char request;
    if (recv(INIT_FD_CONTROL, &request, 1, 0) != 1)
        return false;
    serve(spec, request);
    return true;
}

static struct init_report watch(const struct init_spec *spec, pid_t command, int children,
                                int timer)
{
    enum {
        OWN_EVENTS = 4
    };
    struct pollfd events[OWN_EVENTS + NETWORK_MAX_EVENTS] = {
        {.fd = INIT_FD_CONTROL, .events = POLLIN},
        {.fd = timer, .events = POLLIN},
        {.fd = children, .events = POLLIN},
    };
    for (;;) {
        events[3] = intercept_watch();
        size_t count = OWN_EVENTS + network_watch(events + OWN_EVENTS);
        require(poll(events, count, -1) >= 0 || errno == EINTR, "wait");
        intercept_serve(&events[3]);
        network_serve(events + OWN_EVENTS);
        struct signalfd_siginfo ignored;
        require(read(children, &ignored, sizeof ignored) >= 0 || errno == EAGAIN, "wait");

        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
            if (ended == command && WIFEXITED(status))
                return (struct init_report){.type = INIT_EXITED,
                                            .code = (uint32_t)WEXITSTATUS(status)};
            if (ended == command && WIFSIGNALED(status))
                return (struct init_report){.type = INIT_SIGNALED,
                                            .code = (uint32_t)WTERMSIG(status)};
            /* A child that called PTRACE_TRACEME has made the init its tracer, so the init
             * detaches. */
            if (WIFSTOPPED(status))
                syscall(SYS_ptrace, PTRACE_DETACH, ended, 0, WSTOPSIG(status));
        }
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

static void kill_remaining_processes(struct init_report *report)
{
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        ;
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    report->cpu_ms = (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                                (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000);
    report->peak_memory = (uint64_t)usage.ru_maxrss * 1024;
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
        serve(spec, request);
    }
    return false;
}

static pid_t start_command(const struct init_spec *spec, const struct parsed_command *command,
                           const int *stdio)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "start the command");
    pid_t child = fork();
    require(child >= 0, "start the command");
    if (child == 0)
        become_command(spec, command, stdio, ends[1]);
    close(ends[1]);
    int listener = -1;
    init_receive(ends[0], &(char){0}, 1, &listener, 1, 0);
    close(ends[0]);
    intercept_open(listener, spec->acts_as_root);
    return child;
}

static struct init_report run_command(const struct init_spec *spec,
                                      const int fds[static INIT_EXEC_FDS])
{
    struct parsed_command command = read_command(fds[INIT_EXEC_COMMAND]);
    if (chdir(command.cwd) < 0) {
        int failure = errno;
        parsed_command_free(&command);
        return (struct init_report){.type = INIT_NO_CWD, .code = (uint32_t)failure};
    }
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    int children = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC);
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    uint64_t timeout_ms = command.header.timeout_ms;
    struct itimerspec overdue = {
        .it_value = {.tv_sec = (time_t)(timeout_ms / 1000 + OVERDUE_GRACE_S),
                     .tv_nsec = (long)(timeout_ms % 1000 * 1000000)}};
    require(children >= 0 && timerfd_settime(timer, 0, &overdue, NULL) == 0, "set a timer");

    pid_t child = start_command(spec, &command, fds);
    parsed_command_free(&command);
    for (size_t i = 0; i < INIT_EXEC_FDS; i++)
        close(fds[i]);

    struct init_report report = watch(spec, child, children, timer);
    kill_remaining_processes(&report);
    report.killed_32_bit = intercept_killed_32_bit();
    if (report.type == INIT_EXITED)
        flush_relay(spec, timer);
    resolver_list_unresolved(report.unresolved);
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

    int fds[INIT_EXEC_FDS] = {-1, -1, -1, -1};
    if (!await_exec(&spec, fds))
        return 125;
    struct init_report report = run_command(&spec, fds);
    send_report(&report);
    for (char request; recv(INIT_FD_CONTROL, &request, 1, 0) > 0;)
        ;
    return 0;
}
