/* Implements the commands `session start`, `ls`, `stop` and `forward`. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/socket_relay.h"
#include "broker/backend/backend.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/live_run.h"
#include "broker/cli/output.h"
#include "broker/cli/run_flags.h"
#include "broker/core/exit_status.h"

#define SESSION_COMMANDS "The session commands are start, ls, stop and forward.\n"

enum {
    MAX_FORWARDED = 256,
    SESSION_CHECK_MS = 2000,
};

static void print_ports(const json_t *session)
{
    const json_t *ports = json_object_get(session, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const char *address = value_text(json_array_get(ports, i), "address");
        struct units_text port = units_count(value_number(json_array_get(ports, i), "port"));
        if (address[0])
            output_line(stdout, "  port %s is at %s", port.text, address);
        else
            output_line(stdout, "  port %s is reached with 'outseal session forward %s %s'",
                        port.text, value_text(session, "channel"), port.text);
    }
}

static int start(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request request;
    json_auto_t *session = NULL;
    if (run_flags_read(arguments, &request, err) < 0)
        return -1;
    request.argv = &(struct buffer){0};
    request.channel = arguments_operand(arguments, 0);
    request.starts_session = true;
    request.cancel_fd = -1;
    if (broker->backend->session_start(broker, &request, &session, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(TAKE(session), err);
    if (arguments_has(arguments, "quiet"))
        return 0;
    output_line(stdout, "%s on %s: session started; it ends when idle, or at %.19sZ",
                value_text(session, "id"), request.channel, value_text(session, "expires"));
    print_ports(session);
    return 0;
}

static const struct flag start_flags[] = {
    RUN_SESSION_FIELDS(RUN_ROW_AS_FLAG),
    RUN_INPUT_FIELDS(RUN_ROW_AS_FLAG),
    ENV_FLAG,
    GRANT_FLAGS,
    CONTAINER_FLAGS,
    FLAG_QUIET,
    FLAG_JSON,
    {0},
};

const struct command command_session_start = {
    .name = "session start",
    .operands = "CHANNEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Keep one container alive on a channel, for servers and interactive programs",
    .details = "Run commands in it with 'outseal exec'. Each is sealed and signed. --timeout and\n"
               "--log-size apply to each command, and the other limits to the whole "
               "session.\n" SESSION_COMMANDS "\n"
               "  outseal session start web --publish 8000:8000\n"
               "  outseal exec web -- sh -c 'python3 -m http.server 8000 >/tmp/log 2>&1 &'\n"
               "  outseal session stop web\n",
    .flags = start_flags,
    .execute = start,
    .remote = REMOTE_WORKS,
    .new_store = NEW_STORE_TOLD_AT_END,
};

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    json_auto_t *sessions = NULL;
    if (broker->backend->session_list(broker, &sessions, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(TAKE(sessions), err);
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        output_line(stdout, "%s  %-12s  started %.19sZ  expires %.19sZ", value_text(session, "id"),
                    value_text(session, "channel"), value_text(session, "started"),
                    value_text(session, "expires"));
        print_ports(session);
    }
    return 0;
}

const struct command command_session_ls = {
    .name = "session ls",
    .operands = "",
    .summary = "List the live sessions, and their published ports",
    .details = SESSION_COMMANDS,
    .flags = json_only,
    .execute = list,
    .remote = REMOTE_WORKS,
};

static int stop(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY end = {0};
    OWNED_BUFFER channel = {0};
    if (live_run_find_session(broker, arguments_operand(arguments, 0), &channel, err) < 0 ||
        broker->backend->session_stop(broker, channel.data, &end, err) < 0)
        return -1;
    bool is_whole = status_is_success(&end.outcome);
    if (arguments_has(arguments, "json")
            ? entry_text_print_json(broker, &end, err) < 0
            : (!is_whole || !arguments_has(arguments, "quiet")) &&
                  entry_text_print_summary(broker, &end, stdout, "", err) < 0)
        return -1;
    return is_whole ? 0 : EXIT_CHECK_FAILED;
}

const struct command command_session_stop = {
    .name = "session stop",
    .operands = "CHANNEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "End a session, and seal what it has written since its last command",
    .details =
        "Every process in the session is killed, and a command that is running is cancelled.\n"
        "Exits with 1 if not all of the files could be sealed.\n" SESSION_COMMANDS,
    .flags = quiet_or_json,
    .execute = stop,
    .remote = REMOTE_WORKS,
};

/* Returns 1 if the session is still live, or 0. A server that cannot be reached may come back. */
static int is_live(const struct broker *broker, const char *channel, const char *id,
                   struct error *err)
{
    json_auto_t *session = NULL;
    if (broker->backend->session_describe(broker, channel, &session, err) == 0)
        return strcmp(value_text(session, "id"), id) == 0;
    return err->kind == ERROR_NOT_FOUND ? 0 : err->kind == ERROR_DENIED ? -1 : 1;
}

/* Each event after the first is a descriptor from `session_connect`. */
static int forward_connections(const struct broker *broker, const char *channel, const char *id,
                               uint16_t port, int listener, struct error *err)
{
    struct pollfd events[1 + MAX_FORWARDED];
    size_t count = 1;
    int live = 1;
    for (uint64_t check_ms = clock_ms() + SESSION_CHECK_MS; live > 0;) {
        events[0] =
            (struct pollfd){.fd = count < COUNT_OF(events) ? listener : -1, .events = POLLIN};
        poll(events, count, SESSION_CHECK_MS);
        for (size_t i = count; i-- > 1;) {
            if (events[i].revents) {
                close(events[i].fd);
                events[i] = events[--count];
            }
        }
        OWNED_FD socket = events[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        int relay =
            socket < 0 ? -1 : broker->backend->session_connect(broker, channel, port, socket, err);
        if (relay >= 0)
            events[count++] = (struct pollfd){.fd = relay, .events = POLLIN};
        else if (socket >= 0)
            output_line(stderr, "outseal: a connection was dropped: %s", err->message);
        if (clock_ms() >= check_ms) {
            live = is_live(broker, channel, id, err);
            check_ms = clock_ms() + SESSION_CHECK_MS;
        }
    }
    return live;
}

static int forward(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER name = {0};
    if (live_run_find_session(broker, arguments_operand(arguments, 0), &name, err) < 0)
        return -1;
    const char *channel = name.data;
    struct published_port port;
    json_auto_t *session = NULL;
    if (session_grants_parse_port(arguments_operand(arguments, 1), &port, err) < 0 ||
        broker->backend->session_check_port(broker, channel, port.port, &session, err) < 0)
        return -1;
    OWNED_FD listener = socket_relay_listen(&port.host_port, err);
    if (listener < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    if (!arguments_has(arguments, "json"))
        output_line(stdout,
                    "port %u is at 127.0.0.1:%u, until you press Ctrl-C or the session ends",
                    port.port, port.host_port);
    else if (output_json(json_pack("{si so}", "port", (int)port.port, "address",
                                   json_sprintf("127.0.0.1:%u", port.host_port)),
                         err) < 0)
        return -1;
    if (output_finish(err) < 0 || forward_connections(broker, channel, value_text(session, "id"),
                                                      port.port, listener, err) < 0)
        return -1;
    output_line(stderr, "outseal: the session on '%s' has ended", channel);
    return 0;
}

const struct command command_session_forward = {
    .name = "session forward",
    .operands = "CHANNEL [LOCAL_PORT:]PORT",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Reach a session's published port from this machine's loopback",
    .details =
        "A server binds no port for a session, so this is how its callers reach one. Without\n"
        "LOCAL_PORT, a free port is chosen.\n" SESSION_COMMANDS,
    .flags = json_only,
    .execute = forward,
    .remote = REMOTE_WORKS,
};
