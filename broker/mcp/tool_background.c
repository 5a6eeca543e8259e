/* Implements the MCP tools start_command, read_output and stop_command, with which a model runs
 * commands in the background of a session. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/seal.h"
#include "broker/core/exit_status.h"
#include "broker/mcp/answer_deadline.h"
#include "broker/mcp/tools.h"

enum {
    MAX_RUNNING_COMMANDS = 8, /* in one session */
    KEPT_LINE_BYTES = 256,    /* This is more than `history` shows of a command. */
    START_WAIT_MS = 1000,
    MAX_WAIT_MS = 30 * 1000,
    /* Output comes in bursts, and often just before an exit. So a wait that output has ended goes
     * on for this long, to spare the model a call. */
    SETTLE_MS = 100,
};

_Static_assert((int)MAX_RUNNING_COMMANDS < (int)MAX_REMEMBERED_COMMANDS,
               "a full list must have a command that has ended");

static uint64_t wait_ms(const struct tool_use *use, uint64_t usual)
{
    const json_t *given = json_object_get(use->arguments, "wait");
    double ms = json_number_value(given) * 1000;
    uint64_t wanted = !given ? usual : ms < MAX_WAIT_MS ? (uint64_t)ms : MAX_WAIT_MS;
    uint64_t left = answer_deadline_ms_left(use->call);
    return wanted < left ? wanted : left;
}

static const char *id_of(const struct background_command *command)
{
    return command->reserved_id.self.id;
}

/* Appends the ids of the channel's commands that still run, or "none". */
static void list_running(const struct channel_session *session, struct buffer *to)
{
    for (size_t i = 0; i < session->command_count; i++)
        if (!background_command_has_ended(session->commands[i]))
            buffer_printf(to, "%s%s", to->size > 0 ? ", " : "", id_of(session->commands[i]));
    if (to->size == 0)
        buffer_printf(to, "none");
}

static struct background_command *find_command(const struct tool_use *use, struct error *err)
{
    const struct channel_session *session = use->session;
    const char *id = value_text(use->arguments, "id");
    for (size_t i = 0; i < session->command_count; i++)
        if (strcmp(id_of(session->commands[i]), id) == 0)
            return session->commands[i];
    OWNED_BUFFER running = {0};
    list_running(session, &running);
    error_record(err, ERROR_NOT_FOUND,
                 "'%s' has no background command '%.64s'; give an id from start_command, with the "
                 "channel that it was started on. Running here: %s",
                 use->channel, id, buffer_text(&running));
    return NULL;
}

/* If the list is full, it forgets the oldest command that has ended, preferring one whose end the
 * model has seen. */
static void remember(struct channel_session *session, struct background_command *command)
{
    struct background_command **commands = session->commands;
    if (session->command_count == MAX_REMEMBERED_COMMANDS) {
        size_t chosen = 0;
        while (!background_command_has_ended(commands[chosen]))
            chosen++;
        for (size_t i = chosen; i < session->command_count; i++)
            chosen = commands[i]->was_reported && !commands[chosen]->was_reported ? i : chosen;
        background_command_free(&commands[chosen]);
        for (session->command_count--; chosen < session->command_count; chosen++)
            commands[chosen] = commands[chosen + 1];
    }
    commands[session->command_count++] = command;
}

/* Answers with the command's state and its unread output. The first answer after its end also has
 * the files that it changed. */
static int report(struct tool_use *use, struct background_command *command, struct error *err)
{
    /* A cancelled call gets no answer, so it must leave the output for the next call. */
    if (io_is_ready(use->call->cancel_fd))
        return io_cancelled(err);
    OWNED_BACKGROUND_OUTPUT output = {0};
    background_command_read(command, &output);
    if (output.is_last && command->has_failed) {
        command->was_reported = true;
        *err = command->failure;
        return -1;
    }
    const struct entry *entry = &command->entry;
    use->answer = json_pack("{ss ss ss}", "id", id_of(command), "channel", use->channel, "status",
                            output.is_last ? entry->outcome.status : "running");
    if (output.is_last)
        value_set(&use->answer, "exit_code", json_integer(entry->outcome.exit_code));
    for (size_t i = 0; i < COUNT_OF(output.text); i++)
        tool_run_add_stream(use, i, &output.text[i]);
    if (output.dropped > 0)
        value_set(&use->answer, "dropped_bytes", json_integer((json_int_t)output.dropped));
    if (!output.is_last || command->was_reported)
        return 0;
    command->was_reported = true;
    struct limits limits = {.of[LIMIT_MEMORY] = seal_limit(entry, LIMIT_MEMORY)};
    return tool_run_add_results(use, entry, &limits, err);
}

static int check_room(const struct channel_session *session, struct error *err)
{
    if (channel_session_count_running(session) < MAX_RUNNING_COMMANDS)
        return 0;
    OWNED_BUFFER running = {0};
    list_running(session, &running);
    return error_set(err, ERROR_BUSY,
                     "%d background commands are running, which is the most; end one of them with "
                     "stop_command: %s",
                     MAX_RUNNING_COMMANDS, buffer_text(&running));
}

int tool_start_command(struct tool_use *use, struct error *err)
{
    const char *line = value_text(use->arguments, "command");
    /* A longer script would have to be /inbox/main.sh, which other commands need meanwhile. */
    if (strlen(line) > MAX_ARGUMENT_BYTES)
        return error_set(err, ERROR_INVALID,
                         "the command is over %s; save it with write_file, and start that file",
                         units_size(MAX_ARGUMENT_BYTES).text);
    OWNED_BACKGROUND_COMMAND *command = background_command_new(err);
    if (!command || check_room(use->session, err) < 0 ||
        tool_run_prepare(use, tool_run_shell_request(line), &command->parsed, err) < 0 ||
        background_command_start(command, use->broker, use->call->stores, err) < 0)
        return -1;
    background_command_await(command, false, wait_ms(use, START_WAIT_MS), use->call->cancel_fd);
    /* If the model gets no id, it could never stop the command. So a failure here stops it. */
    if (report(use, command, err) < 0)
        return -1;
    use->failed = command->was_reported && !status_is_success(&command->entry.outcome);
    buffer_printf(&command->line, "%.*s", KEPT_LINE_BYTES, line);
    remember(use->session, TAKE(command));
    return 0;
}

int tool_read_output(struct tool_use *use, struct error *err)
{
    struct background_command *command = find_command(use, err);
    if (!command)
        return -1;
    uint64_t ms = wait_ms(use, 0);
    background_command_await(command, true, ms, use->call->cancel_fd);
    if (ms > 0)
        background_command_await(command, false, SETTLE_MS, use->call->cancel_fd);
    return report(use, command, err);
}

int tool_stop_command(struct tool_use *use, struct error *err)
{
    struct background_command *command = find_command(use, err);
    if (!command)
        return -1;
    background_command_stop(command);
    return report(use, command, err);
}
