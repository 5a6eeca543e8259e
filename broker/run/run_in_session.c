/* Implements the steps of a run whose container is a session, and so is running already. The
 * process that holds the session runs the command and stores the files. This process records the
 * output, and signs the entry as it would for any run. broker/core/session_message.h lists their
 * messages.
 *
 * If this process dies, the holder cancels the command, and the session's next seal stores what the
 * command wrote. */
#include <poll.h>
#include <stdio.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "artifacts/tar/libarchive.h"
#include "broker/channel/channel.h"
#include "broker/core/exit_status.h"
#include "broker/core/session_message.h"
#include "broker/run/run_private.h"
#include "broker/run/session_result.h"
#include "executor/setup/stdio_pipes.h"

struct session_command {
    int connection;
    struct stdio_pipes pipes;
    struct scanned_state scanned;
    uint64_t stdin_size;
};

static int prepare(struct run *run, struct error *err)
{
    struct session_command *command = run->session_command = malloc(sizeof *command);
    if (!command)
        return error_memory(err);
    *command = (struct session_command){.connection = -1};
    return 0;
}

/* The session's container has its plan already. */
static int plan(struct run *run, struct error *err)
{
    return 0;
}

static int fill(struct run *run, struct error *err)
{
    return run->entry->has_stdin || run->request->streams_stdin ? run_local_prepare_stdin(run, err)
                                                                : 0;
}

static int send_step(const struct run *run, const char *op, struct error *err)
{
    return session_message_send(run->session_command->connection, json_pack("{ss}", "op", op), NULL,
                                0, err);
}

static int record_stdin(void *context, const void *data, size_t size, struct error *err)
{
    struct run *run = context;
    struct session_command *command = run->session_command;
    uint64_t most = run->admitted.limits.of[LIMIT_OUTBOX_SIZE];
    struct sink file = sink_to_fd(&run->stdin_file);
    command->stdin_size += size;
    if (command->stdin_size > most)
        return error_set(err, ERROR_INVALID, "it is larger than the session's --outbox-size of %s",
                         units_size(most).text);
    return sink_write(&file, data, size, err);
}

static int send_command(struct run *run, bool has_stdin, struct error *err)
{
    const struct run_request *request = run->request;
    struct session_command *command = run->session_command;
    json_t *message = json_pack(
        "{ss so so sb sI sb sb ss* so}", "op", "exec", "argv", session_message_bytes(request->argv),
        "variables", session_message_bytes(&run->admitted.environment), "prefer_bash",
        request->prefer_bash, "timeout_ms", (json_int_t)run->admitted.limits.of[LIMIT_TIMEOUT],
        "stdin", has_stdin, "stdin_fails", request->stdin_fails, "terminal", request->terminal,
        "inbox", value_from_digest(&run->entry->inbox));
    if (request->cwd)
        value_set(&message, "cwd", value_from_bytes(request->cwd));
    if (request->is_cell)
        value_set(&message, "cell", json_true());
    const int *inner = command->pipes.inner;
    int fds[] = {inner[0], inner[1], inner[2], request->resize_fd ? *request->resize_fd : inner[3]};
    command->connection = session_message_begin(run->broker, &run->admitted.session, message, fds,
                                                COUNT_OF(fds) - (fds[3] < 0), err);
    return command->connection < 0 ? -1 : 0;
}

static int await_outcome(struct run *run, struct error *err)
{
    struct session_command *command = run->session_command;
    struct pollfd events[] = {{.fd = command->connection, .events = POLLIN},
                              {.fd = run->request->cancel_fd, .events = POLLIN},
                              {.fd = command->pipes.stdin_failed, .events = POLLIN}};
    while (poll(events, COUNT_OF(events), -1) < 0 && errno == EINTR)
        ;
    if (!events[0].revents)
        send_step(run, "cancel", err);
    json_auto_t *answer = NULL;
    int result = session_message_receive(command->connection, &answer, NULL, err);
    /* The holder answers with an error only for a command that did not start. */
    run->outcome.started = result == 0 || !answer;
    session_result_read_outcome(answer, &run->outcome);
    return result;
}

static int run_command(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    struct session_command *command = run->session_command;
    struct exec_request streams = {.stdin_fd =
                                       request->streams_stdin ? request->stdin_fd : run->stdin_file,
                                   .streams = {run->streams[0], run->streams[1], run->streams[2]}};
    if (request->streams_stdin)
        streams.stdin_copy = (struct sink){record_stdin, run};
    int result = -1;
    if (stdio_pipes_open(&command->pipes, &streams, err) == 0 &&
        send_command(run, streams.stdin_fd >= 0, err) == 0) {
        stdio_pipes_close_inner(&command->pipes);
        result = await_outcome(run, err);
    }
    stdio_pipes_close(&command->pipes);
    return result;
}

static int store_streamed_stdin(struct run *run, struct error *err)
{
    struct object object;
    if (lseek(run->stdin_file, 0, SEEK_SET) < 0)
        return error_errno(err, errno, "stdin");
    if (object_put_file(run->broker->store, run->stdin_file, UINT64_MAX, &object, err) < 0)
        return error_wrap(err, "stdin");
    run->entry->has_stdin = true;
    run->entry->stdin_digest = object.digest;
    return lease_savepoint(&run->lease, err);
}

/* The channel stays locked from here until the entry is in the log. */
static int ask_for_seal(struct run *run, struct error *err)
{
    struct session_command *command = run->session_command;
    json_auto_t *answer = NULL;
    if (channel_follow_head(run->broker, run->entry, &run->channel_lock, err) < 0 ||
        run_seal_nothing(run, err) < 0)
        return -1;
    broker_phase(run->broker, "sealing");
    send_step(run, "seal", err); /* A holder that has gone may have left its answer. */
    if (session_message_receive(command->connection, &answer, NULL, err) < 0)
        return error_wrap(err, "sealing");
    if (json_object_get(answer, "too_late")) {
        run->keeps_parent_state = true;
        snprintf(run->outcome.detail, sizeof run->outcome.detail,
                 "the session ended while this command's output was waiting to be read, so the "
                 "output may be cut short; the session's end has the command's files");
        value_set(&run->entry->execution, "pause", json_string("ended"));
        return run->entry->execution ? 0 : error_memory(err);
    }
    if (session_result_read_state(run->broker->store, answer, &command->scanned, run->entry, err) <
        0)
        return error_wrap(err, "sealing");
    session_result_read_outcome(answer, &run->outcome);
    value_set(&run->entry->execution, "pause", json_incref(json_object_get(answer, "pause")));
    return run->entry->execution ? 0 : error_memory(err);
}

static int execute(struct run *run, struct error *err)
{
    const struct error *stdin_failure = &run->session_command->pipes.pumps[STDIN_FILENO].failure;
    if (libarchive_load(err) < 0 || content_flush(run->broker->store, err) < 0)
        return -1;
    broker_phase(run->broker, NULL);
    if (run->request->on_start)
        run->request->on_start();
    if (run_command(run, err) < 0 ||
        (run->request->streams_stdin && store_streamed_stdin(run, err) < 0) ||
        ask_for_seal(run, err) < 0)
        return -1;
    if (stdin_failure->message[0] && run->outcome.status == EXEC_CANCELLED)
        snprintf(run->outcome.detail, sizeof run->outcome.detail, "stdin: %.200s",
                 stdin_failure->message);
    status_from_exec(&run->entry->outcome, &run->outcome);
    return 0;
}

static int store_state(struct run *run, struct error *err)
{
    if (run->keeps_parent_state)
        return 0;
    return state_scan_seal(run->broker, run->entry, &run->session_command->scanned, &run->skipped,
                           NULL, err);
}

/* The files are still in the session, whose next seal stores them. */
static bool prepare_to_keep(struct run *run, const struct error *cause, struct kept_record *record)
{
    return false;
}

static void release(struct run *run)
{
    struct session_command *command = run->session_command;
    if (!command)
        return;
    if (run->ended && run->entry->advanced)
        send_step(run, "sealed", &(struct error){0});
    fd_close(&command->connection);
    scanned_state_free(&command->scanned);
    free(TAKE(run->session_command));
}

const struct site site_session = {
    .prepare = prepare,
    .plan = plan,
    .fill = fill,
    .execute = execute,
    .store_state = store_state,
    .prepare_to_keep = prepare_to_keep,
    .release = release,
};
