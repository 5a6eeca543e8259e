#include "executor/init/session_loop.h"

#include <signal.h>

#include "base/auto_cleanup.h"
#include "executor/init/children.h"
#include "executor/init/command.h"
#include "executor/init/confinement.h"
#include "executor/init/control.h"
#include "executor/init/intercept.h"
#include "executor/init/network.h"
#include "executor/init/terminal.h"

enum {
    OWN_EVENTS = 3,
    COMMAND_EVENTS = 2 + TERMINAL_EVENTS,
    MAX_DISCARDED = 2048,
    MAX_EVENTS = OWN_EVENTS + INIT_MAX_COMMANDS * COMMAND_EVENTS + MAX_DISCARDED +
                 INTERCEPT_MAX_EVENTS + NETWORK_MAX_EVENTS,
};

struct running_command {
    pid_t pid;
    rlim_t tag;
    int socket; /* leads to the supervisor, and is -1 once the supervisor has closed it */
    int setup;  /* see command_start */
    bool was_killed;
    struct init_report report; /* has a type once the command has ended */
    struct terminal *terminal; /* or NULL */
};

static struct running_command commands[INIT_MAX_COMMANDS];
static size_t command_count;
static int discarded[MAX_DISCARDED];
static size_t discarded_count;

/* Takes ownership of a descriptor from which to read and drop, if there is room for it. */
static void discard(int *fd)
{
    if (*fd >= 0 && discarded_count < MAX_DISCARDED)
        discarded[discarded_count++] = fd_take(fd);
}

static void serve_discarded(const struct pollfd *events)
{
    static char block[64 * 1024];
    for (size_t i = discarded_count; i-- > 0;) {
        ssize_t size = events[i].revents ? read(discarded[i], block, sizeof block) : 1;
        if (size > 0 || (size < 0 && errno == EAGAIN))
            continue;
        close(discarded[i]);
        discarded[i] = discarded[--discarded_count];
    }
}

/* Returns the descriptor that the command gets as all three of its streams, or -1. */
static int open_terminal(struct running_command *running, const struct command *command, int *fds)
{
    running->terminal = malloc(sizeof *running->terminal);
    return running->terminal ? terminal_open(running->terminal, command->header.terminal,
                                             &fds[INIT_EXEC_STDIN], &fds[INIT_EXEC_STDOUT])
                             : -1;
}

/* A command that cannot start is added too, with its report. */
static void start(const struct init_spec *spec, int fds[static INIT_EXEC_FDS])
{
    struct running_command *running = &commands[command_count++];
    OWNED(command_free) struct command command = command_read(fds[INIT_EXEC_COMMAND]);
    command.tag = children_new_tag();
    *running = (struct running_command){
        .tag = command.tag, .socket = fd_take(&fds[INIT_EXEC_SOCKET]), .setup = -1};
    if (chdir("/outbox") < 0 || chdir(command.cwd) < 0) {
        running->report = (struct init_report){.type = INIT_NO_CWD, .code = (uint32_t)errno};
        return;
    }
    bool has_terminal = command.header.terminal.ws_row > 0;
    OWNED_FD terminal = has_terminal ? open_terminal(running, &command, fds) : -1;
    const int *stdio =
        has_terminal ? (int[]){terminal, terminal, terminal, fds[INIT_EXEC_RESULT]} : fds;
    if (stdio[0] < 0 || (running->pid = command_start(spec, &command, stdio, &running->setup)) < 0)
        running->report = (struct init_report){.type = INIT_NOT_STARTED, .code = (uint32_t)errno};
}

/* Returns whether the supervisor is still there. */
static bool serve_supervisor(const struct init_spec *spec)
{
    struct init_session_request request = {0};
    int fds[INIT_EXEC_FDS] = {-1, -1, -1, -1, -1, -1};
    if (init_receive(INIT_FD_CONTROL, &request, sizeof request, fds, INIT_EXEC_FDS, 0) <= 0)
        return false;
    if (request.type == INIT_EXEC && command_count < INIT_MAX_COMMANDS &&
        fds[INIT_EXEC_SOCKET] >= 0)
        start(spec, fds);
    else if (request.type == INIT_DISCARD)
        discard(fds);
    else if (request.type == INIT_CONNECT)
        relay_add_inbound(fds, request.port);
    else
        control_serve(spec, request.type);
    for (size_t i = 0; i < INIT_EXEC_FDS; i++)
        fd_close(&fds[i]);
    return true;
}

static void serve_request(const struct init_spec *spec, struct running_command *running)
{
    struct init_command_request request = {.kills = true};
    if (recv(running->socket, &request, sizeof request, 0) <= 0)
        fd_close(&running->socket);
    if (!request.kills && running->terminal)
        ioctl(running->terminal->master, TIOCSWINSZ, &request.terminal);
    if (request.kills && !running->report.type)
        children_kill_tagged(spec, running->pid, running->tag);
    running->was_killed |= request.kills;
}

/* Returns whether the command is over and has been reported. */
static bool serve_command(const struct init_spec *spec, struct running_command *running,
                          const struct pollfd events[static COMMAND_EVENTS])
{
    struct terminal *terminal = running->terminal;
    if (events[0].revents)
        serve_request(spec, running);
    if (events[1].revents)
        command_finish_setup(spec, &running->setup);
    if (terminal && !running->report.type)
        terminal_serve(terminal);
    if (!running->report.type || running->setup >= 0 ||
        (terminal && !terminal_flush(terminal) && !running->was_killed))
        return false;
    if (terminal) {
        discard(&terminal->master);
        terminal_close(terminal);
        free(terminal);
    }
    control_report_end(running->socket, running->report);
    fd_close(&running->socket);
    return true;
}

/* Fills in the events of every command, and returns the timeout for the poll. */
static int watch_commands(struct pollfd *events)
{
    int timeout_ms = -1;
    for (size_t i = 0; i < command_count; i++, events += COMMAND_EVENTS) {
        const struct running_command *running = &commands[i];
        events[0] = (struct pollfd){.fd = running->socket, .events = POLLIN};
        events[1] = (struct pollfd){.fd = running->setup, .events = POLLIN};
        for (size_t j = 2; j < COMMAND_EVENTS; j++)
            events[j] = (struct pollfd){.fd = -1};
        if (running->terminal)
            terminal_watch(running->terminal, events + 2);
        if (running->pid <= 0)
            timeout_ms = 0; /* The command did not start, and has yet to be reported. */
        else if (running->terminal && terminal_needs_timer(running->terminal) && timeout_ms < 0)
            timeout_ms = TERMINAL_END_OF_INPUT_MS;
    }
    return timeout_ms;
}

static void reap(int children)
{
    struct init_report report;
    for (pid_t ended; (ended = children_reap(children, &report)) > 0;)
        for (size_t i = 0; i < command_count; i++)
            if (commands[i].pid == ended && !commands[i].report.type)
                commands[i].report = report;
}

enum init_report_type session_loop(const struct init_spec *spec, int children, int timer)
{
    static struct pollfd events[MAX_EVENTS];
    events[0] = (struct pollfd){.fd = INIT_FD_CONTROL, .events = POLLIN};
    events[1] = (struct pollfd){.fd = timer, .events = POLLIN};
    events[2] = (struct pollfd){.fd = children, .events = POLLIN};
    signal(SIGPIPE, SIG_IGN);
    for (;;) {
        struct pollfd *of_commands = events + OWN_EVENTS;
        int timeout_ms = watch_commands(of_commands);
        struct pollfd *of_discarded = of_commands + command_count * COMMAND_EVENTS;
        for (size_t i = 0; i < discarded_count; i++)
            of_discarded[i] = (struct pollfd){.fd = discarded[i], .events = POLLIN};
        struct pollfd *of_calls = of_discarded + discarded_count;
        struct pollfd *of_network = of_calls + intercept_watch(of_calls);
        size_t count = (size_t)(of_network - events) + network_watch(of_network);
        require(poll(events, count, timeout_ms) >= 0 || errno == EINTR, "wait");

        /* Each list is served before anything can add to it, so that it still matches its events.
         */
        intercept_serve(of_calls);
        network_serve(of_network);
        serve_discarded(of_discarded);
        if (events[2].revents)
            reap(children);
        for (size_t i = command_count; i-- > 0;)
            if (serve_command(spec, &commands[i], of_commands + i * COMMAND_EVENTS))
                commands[i] = commands[--command_count];
        if (events[0].revents && !serve_supervisor(spec))
            return INIT_STOPPED;
        if (events[1].revents)
            return INIT_OVERDUE;
    }
}
