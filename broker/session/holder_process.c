#include "broker/session/holder_process.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "broker/core/session_message.h"
#include "broker/session/holder.h"

/* The descriptors that the holder has inherited from the command that started it. */
struct inherited {
    struct dir_names numbers;
    int report; /* leads to that command */
};

/* Whoever reads one of the starter's pipes to its end must not have to wait for the session. They
 * are given up only now, since an input may have been named as /dev/fd/N. A session whose starter
 * has gone is ended, because nobody knows that it began. */
static void report_ready(void *context, json_t *description)
{
    struct inherited *inherited = context;
    OWNED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < inherited->numbers.count; i++) {
        int fd = (int)strtol(inherited->numbers.names[i], NULL, 10);
        /* Whatever closes on exec was opened by this program. */
        if (fcntl(fd, F_GETFD) == 0)
            dup2(nothing, fd);
    }
    if (chdir("/") < 0 || session_message_send(inherited->report, json_incref(description), NULL, 0,
                                               &(struct error){0}) < 0)
        kill(getpid(), SIGTERM);
    fd_close(&inherited->report);
}

static int hold(const char *path, struct run_request request, struct inherited *inherited,
                struct error *err)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 1);
    json_object_seed(0);
    request.cancel_fd = signalfd(-1, &ending, SFD_CLOEXEC);
    if (request.cancel_fd < 0 || setsid() < 0)
        return error_errno(err, errno, "cannot start the session's process");
    OWNED_FD listing = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_list(listing, &inherited->numbers, err) < 0)
        return error_wrap(err, "/proc/self/fd");
    OWNED_BROKER broker = {0};
    struct holder_settings settings = {.request = &request,
                                       .binds_ports = true,
                                       .owns_process = true,
                                       .on_ready = report_ready,
                                       .context = inherited};
    return broker_open(&broker, path, &(struct keyring){0}, err) < 0
               ? -1
               : holder_run(&broker, &settings, err);
}

static _Noreturn void become_holder(const char *path, const struct run_request *request, int report)
{
    struct error err;
    struct inherited inherited = {.report = report};
    int result = hold(path, *request, &inherited, &err);
    if (result < 0)
        session_message_send_error(inherited.report, &err);
    _exit(result < 0);
}

int holder_process_start(struct broker *broker, const struct run_request *request,
                         json_t **description, struct error *err)
{
    OWNED_MEMORY char *path = strdup(store_path(broker->store));
    bool is_new = store_is_new(broker->store);
    int ends[2];
    if (!path || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "cannot start the session's process");
    OWNED_FD ours = ends[0];
    OWNED_FD theirs = ends[1];
    broker_close(broker);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        close(ours);
        become_holder(path, request, theirs);
    }
    if (child < 0)
        return error_errno(err, errno, "cannot start the session's process");
    fd_close(&theirs);
    if (broker_open(broker, path, &(struct keyring){0}, err) < 0)
        return -1;
    if (is_new)
        store_set_new(broker->store);
    return session_message_receive(ours, description, NULL, err);
}
