#include "executor/supervise/init_client.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "executor/supervise/network_setup.h"

/* The init answers in microseconds, unless it is queued behind the command for a CPU. */
enum {
    PAUSE_TIMEOUT_MS = 100,
    GVISOR_PAUSE_TIMEOUT_MS = 2000, /* The init counts deleted files before it answers. */
    END_TIMEOUT_MS = 250,
};

bool init_client_describe(int control, struct init_spec init_spec,
                          const struct container_spec *spec, int error_fd)
{
    init_spec.relay_port = spec->egress_port;
    init_spec.session_ms = spec->session_ms;
    init_spec.has_hosts = spec->hosts.size > 0;
    return init_send(control, &init_spec, sizeof init_spec, &error_fd, error_fd >= 0) &&
           (!init_spec.has_hosts ||
            init_send(control, spec->hosts.data, spec->hosts.size, NULL, 0));
}

void init_client_open(struct init_client *init, const struct container_spec *spec, int control)
{
    *init = (struct init_client){.spec = spec, .control = control};
    for (size_t i = 0; i < INIT_VIEWS; i++)
        init->views[i] = -1;
}

/* Does what the init has asked for. Its descriptors came in the place of the views. */
static void answer(struct init_client *init, const struct init_report *report)
{
    const int *fds = init->views;
    if (report->type == INIT_ASK_REDIRECT)
        network_setup_add_addresses(fds[INIT_ASK_SOCKET], init->spec);
    if (report->type == INIT_ASK_BIND
            ? network_setup_bind(fds[INIT_ASK_SOCKET], (uint16_t)report->code)
            : network_setup_redirect(fds[INIT_ASK_NETFILTER], init->spec))
        send(fds[INIT_ASK_ANSWER], "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    for (size_t i = 0; i < INIT_VIEWS; i++)
        fd_close(&init->views[i]);
}

enum init_report_type init_client_receive(struct init_client *init)
{
    if (init->ended)
        return 0;
    struct init_report report = {0};
    ssize_t size = init_receive(init->control, &report, sizeof report, init->views,
                                init->ready ? 0 : INIT_VIEWS, MSG_DONTWAIT);
    /* An init that exits with a request unread resets the socket, but its reports stay queued. */
    if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return 0;
    if (size != sizeof report)
        report = (struct init_report){0};
    if (report.type == INIT_READY) {
        init->ready = true;
    } else if (!init->ready && (report.type == INIT_ASK_BIND || report.type == INIT_ASK_REDIRECT)) {
        answer(init, &report);
    } else if (report.type == INIT_PAUSED || report.type == INIT_COUNTED) {
        init->counting &= report.type != INIT_COUNTED;
        /* A count that was requested before a pause is out of date. */
        if (report.type == INIT_PAUSED || !init->paused)
            init->deleted_bytes = report.deleted_bytes;
    } else if (report.type == INIT_WANTS_SPACE) {
        init->wants_space = true;
        init->wanted_bytes = report.wanted_bytes;
        init->wants_memory = report.wants_memory;
    } else {
        init->report = report;
        init->ended = true;
    }
    return report.type;
}

/* Reads reports until one has this type, the init ends, or the time is up. */
static void await(struct init_client *init, enum init_report_type type, unsigned timeout_ms)
{
    uint64_t end = clock_ms() + timeout_ms;
    for (uint64_t now; !init->ended && (now = clock_ms()) < end;)
        if (io_await(init->control, (int)(end - now)) && init_client_receive(init) == type)
            return;
}

static void send_request(const struct init_client *init, char request)
{
    send(init->control, &request, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool init_client_exec(const struct init_client *init, const struct exec_request *request,
                      const int stdio[static 4], int socket)
{
    struct init_command header = {.timeout_ms = request->timeout_ms,
                                  .prefer_bash = request->prefer_bash,
                                  .has_result = stdio[INIT_EXEC_RESULT] >= 0,
                                  .argument_count = (uint32_t)buffer_count_items(request->argv),
                                  .variable_count =
                                      (uint32_t)buffer_count_items(request->environment),
                                  .terminal = request->terminal};
    OWNED_BUFFER bytes = {0};
    buffer_append(&bytes, &header, sizeof header);
    buffer_append(&bytes, request->argv->data, request->argv->size);
    buffer_append(&bytes, request->environment->data, request->environment->size);
    buffer_append_item(&bytes, request->cwd ?: ".");
    errno = ENOMEM;
    OWNED_FD file = bytes.failed ? -1 : io_memory_file(bytes.data, bytes.size);
    /* A message can have no gap among its descriptors, so stderr stands in for an absent result. */
    int result = stdio[header.has_result ? INIT_EXEC_RESULT : INIT_EXEC_STDERR];
    int fds[INIT_EXEC_FDS] = {stdio[0], stdio[1], stdio[2], result, file, socket};
    /* Under gVisor, only the file's mode keeps the command from opening it through /proc/1/fd. */
    return file >= 0 && fchmod(file, 0) == 0 &&
           init_send(init->control, &(char){INIT_EXEC}, 1, fds, INIT_EXEC_FDS - (socket < 0));
}

bool init_client_read_exit(const struct init_report *report, struct exec_outcome *outcome)
{
    if (report->type != INIT_EXITED && report->type != INIT_SIGNALED)
        return false;
    outcome->status = report->type == INIT_EXITED ? EXEC_EXITED : EXEC_SIGNALED;
    outcome->code = (int)report->code;
    if (report->killed_32_bit)
        snprintf(outcome->detail, sizeof outcome->detail,
                 "a 32-bit program was killed, because only 64-bit system calls are allowed; "
                 "use a 64-bit build");
    return true;
}

void init_client_pause(struct init_client *init)
{
    init->paused = true;
    init->deleted_bytes = 0;
    send_request(init, INIT_PAUSE);
    await(init, INIT_PAUSED,
          init->views[INIT_VIEW_PROC] < 0 ? GVISOR_PAUSE_TIMEOUT_MS : PAUSE_TIMEOUT_MS);
}

void init_client_resume(struct init_client *init)
{
    init->paused = false;
    send_request(init, INIT_RESUME);
}

uint64_t init_client_deleted_bytes(struct init_client *init)
{
    if (!init->paused && !init->counting) {
        init->counting = true;
        send_request(init, INIT_COUNT);
    }
    return init->deleted_bytes;
}

void init_client_answer_space(struct init_client *init, bool granted)
{
    init->wants_space = false;
    send_request(init, granted ? INIT_GRANT_SPACE : INIT_REFUSE_SPACE);
}

void init_client_close(struct init_client *init)
{
    /* The init is asked first, because it can then report what the command used. */
    shutdown(init->control, SHUT_WR);
    await(init, INIT_STOPPED, END_TIMEOUT_MS);
    /* After this shutdown the init cannot report that it is ready, so it cannot start a command. */
    shutdown(init->control, SHUT_RD);
    await(init, INIT_STOPPED, END_TIMEOUT_MS);

    /* The kernel lets a PID 1 finish dying only after everything else in its namespace has died. */
    int pidfd = init->views[INIT_VIEW_PIDFD];
    if (pidfd >= 0) {
        syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
        while (!io_await(pidfd, -1))
            ;
    }
    fd_close(&init->control);
    for (size_t i = 0; i < INIT_VIEWS; i++)
        fd_close(&init->views[i]);
}
