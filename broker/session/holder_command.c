/* Runs a command in a session's container for another process, and masks the session's secrets in
 * its output. */
#include <fcntl.h>

#include "artifacts/receipt/json_values.h"
#include "base/secret_mask.h"
#include "broker/grants/environment.h"
#include "broker/run/run_environment.h"
#include "broker/run/session_result.h"
#include "broker/session/holder_private.h"
#include "executor/supervise/session_container.h"

enum {
    FD_STDIN,
    FD_STDOUT,
    FD_STDERR,
    FD_RESIZE,
    FD_RESULT = FD_RESIZE, /* Only a cell has a result, and a cell has no terminal. */
};

int holder_check(struct holder *holder, int connection, const json_t *message, int *fds,
                 struct error *err)
{
    OWNED_BUFFER texts = {0};
    OWNED_BUFFER code = {0};
    if (session_message_read_bytes(message, "texts", &texts, err) < 0 ||
        session_message_read_bytes(message, "code", &code, err) < 0 ||
        admission_check_no_secret(&holder->run.admitted.grants.egress_rules, &texts, &code, err) <
            0)
        return -1;
    return session_message_send(connection, json_object(), NULL, 0, err);
}

/* A pipe to the command's caller. A caller who stops reading cannot delay the session's end. */
struct caller_pipe {
    int fd;
    int abort_fd;
};

static int write_to_caller(void *context, const void *data, size_t size, struct error *err)
{
    const struct caller_pipe *pipe = context;
    return io_write_until(pipe->fd, pipe->abort_fd, data, size) < 0
               ? error_errno(err, errno, "cannot pass on the output")
               : 0;
}

static int build_environment(const struct holder *holder, const json_t *message,
                             struct buffer *whole, struct error *err)
{
    const struct admission *admitted = &holder->run.admitted;
    OWNED_BUFFER own = {0};
    OWNED_BUFFER plain = {0};
    if (session_message_read_bytes(message, "variables", &own, err) < 0 ||
        environment_build(&admitted->environment, &own, false, &plain, err) < 0)
        return -1;
    return run_environment_add_secrets(&admitted->grants, &plain,
                                       json_is_true(json_object_get(message, "cell")), whole, err);
}

/* A terminal turns each line feed into two characters, so a secret of several lines is also masked
 * in that form. */
static int list_masked(const struct buffer *secrets, bool has_terminal, struct buffer *masked,
                       struct error *err)
{
    buffer_append(masked, secrets->data, secrets->size);
    for (const char *secret = NULL; has_terminal && (secret = buffer_next_item(secrets, secret));) {
        if (!strchr(secret, '\n'))
            continue;
        for (const char *at = secret; *at; at++)
            buffer_printf(masked, "%s%c", *at == '\n' ? "\r" : "", *at);
        buffer_append_item(masked, "");
    }
    return buffer_check(masked, err);
}

/* Returns what session_container_exec does. */
static int run_command(struct holder *holder, int connection, const json_t *message, const int *fds,
                       struct exec_outcome *outcome, struct error *err)
{
    OWNED_BUFFER masked = {0};
    struct caller_pipe pipes[] = {{fds[FD_STDOUT], holder->abort_fd},
                                  {fds[FD_STDERR], holder->abort_fd},
                                  {fds[FD_RESULT], holder->abort_fd}};
    OWNED_MASKER out = {.values = &masked, .to = {write_to_caller, &pipes[0]}};
    OWNED_MASKER errors = {.values = &masked, .to = {write_to_caller, &pipes[1]}};
    OWNED_MASKER cell = {.values = &masked, .to = {write_to_caller, &pipes[2]}};
    bool is_cell = json_is_true(json_object_get(message, "cell"));
    OWNED_BUFFER argv = {0};
    OWNED_BUFFER environment = {0};
    OWNED_BUFFER asked_cwd = {0};
    OWNED_BUFFER cwd = {0};
    struct winsize terminal = {0};
    const char *size = value_text(message, "terminal");
    if (fcntl(fds[FD_STDOUT], F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(fds[FD_STDERR], F_SETFL, O_NONBLOCK) < 0 ||
        (is_cell && fcntl(fds[FD_RESULT], F_SETFL, O_NONBLOCK) < 0))
        return error_errno(err, errno, "cannot connect the command");
    if (session_message_read_bytes(message, "argv", &argv, err) < 0 ||
        list_masked(&holder->run.admitted.grants.egress_rules.secrets, size[0], &masked, err) < 0 ||
        build_environment(holder, message, &environment, err) < 0 ||
        (size[0] && run_parse_terminal(size, &terminal, err) < 0) ||
        (value_to_bytes(json_object_get(message, "cwd"), &asked_cwd) &&
         run_local_resolve_cwd(&holder->run, buffer_text(&asked_cwd), &cwd, err) < 0))
        return -1;
    struct exec_request request = {
        .argv = &argv,
        .environment = &environment,
        .cwd = cwd.data,
        .prefer_bash = json_is_true(json_object_get(message, "prefer_bash")),
        .timeout_ms = value_number(message, "timeout_ms"),
        .stdin_fd = json_is_true(json_object_get(message, "stdin")) ? fds[FD_STDIN] : -1,
        .stdin_fails = json_is_true(json_object_get(message, "stdin_fails")),
        .cancel_fd = connection, /* Only "cancel", or the caller's death, makes it readable. */
        .streams = {masker_sink(&out), masker_sink(&errors)},
        .terminal = terminal,
        .resize_fd = fds[FD_RESIZE],
    };
    if (is_cell)
        request.streams[EXEC_RESULT] = masker_sink(&cell);
    int result = session_container_exec(holder->container, &request, outcome, err);
    masker_finish(&out, &(struct error){0});
    masker_finish(&errors, &(struct error){0});
    masker_finish(&cell, &(struct error){0});
    return result;
}

/* Gives a command the status of the container that ended under it. */
static int share_ending(struct holder *holder, struct exec_outcome *outcome, struct error *err)
{
    holder_await_end(holder);
    if (!outcome->started)
        return error_set(err, ERROR_NOT_FOUND,
                         "the session has just ended; begin another with 'outseal session start'");
    outcome->status = holder->ending.status;
    outcome->code = 0;
    memcpy(outcome->detail, holder->ending.detail, sizeof outcome->detail);
    return 0;
}

/* Skips a "cancel" that crossed the command's outcome. If the session has ended and the caller is
 * slow, this answers the "seal" in advance, and fails. */
static int await_seal(const struct holder *holder, int connection, struct error *err)
{
    for (;;) {
        json_auto_t *message = NULL;
        if (holder_receive(holder, connection, &message, NULL, err) < 0) {
            session_message_send(connection, json_pack("{sb}", "too_late", true), NULL, 0,
                                 &(struct error){0});
            return -1;
        }
        if (strcmp(value_text(message, "op"), "seal") == 0)
            return 0;
    }
}

int holder_exec(struct holder *holder, int connection, const json_t *message, int *fds,
                struct error *err)
{
    struct digest inbox = {0};
    struct exec_outcome outcome = {0};
    OWNED_BUFFER inputs = {0};
    value_to_digest(json_object_get(message, "inbox"), &inbox);
    int result = holder_add_inputs(holder, &inbox, &inputs, err) < 0
                     ? -1
                     : run_command(holder, connection, message, fds, &outcome, err);
    holder_remove_inputs(holder, &inputs);
    if (result < 0 ||
        (result == SESSION_CONTAINER_ENDED && share_ending(holder, &outcome, err) < 0) ||
        session_message_send(connection, session_result_write_outcome(&outcome), NULL, 0, err) <
            0 ||
        await_seal(holder, connection, err) < 0)
        return -1;
    return holder_seal(holder, connection, outcome, err);
}
