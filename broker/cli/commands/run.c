/* Implements the commands `run` and `exec`. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/backend/backend.h"
#include "broker/cli/cancel.h"
#include "broker/cli/cell_text.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/live_run.h"
#include "broker/cli/output.h"
#include "broker/cli/raw_terminal.h"
#include "broker/cli/run_flags.h"
#include "broker/core/exit_status.h"
#include "broker/view/describe_cell.h"

/* Prints the value of a cell, and lists the notes on its result. Does nothing for another run. */
static int show_cell(const struct broker *broker, const struct entry *entry,
                     const struct output_stream *out, const struct sink *to, struct buffer *notes,
                     struct error *err)
{
    json_auto_t *cell = NULL;
    bool truncated;
    if (describe_cell(broker, entry, &cell, &truncated, err) < 0)
        return -1;
    /* The stream keeps its own record of a failure. */
    cell_text_write_value(cell, out->mid_line, to, &(struct error){0});
    cell_text_list_notes(entry, cell, truncated, notes);
    return buffer_check(notes, err);
}

static int run_live(const struct broker *broker, struct run_request *request, bool quiet,
                    struct error *err)
{
    struct output_stream out;
    struct output_stream errors;
    struct sink sinks[] = {output_stream_open(&out, STDOUT_FILENO, request->cancel_fd),
                           output_stream_open(&errors, STDERR_FILENO, request->cancel_fd)};
    out.is_interactive = request->terminal;
    request->live[0] = &sinks[0];
    request->live[1] = &sinks[1];
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER notes = {0};
    int result = broker->backend->run(broker, request, &entry, err) < 0
                     ? -1
                     : show_cell(broker, &entry, &out, &sinks[0], &notes, err);
    output_stream_close(&out);
    output_stream_close(&errors);
    raw_terminal_restore();
    if (result < 0)
        return -1;

    /* It is not an error if the reader closed the pipe. Any other loss of output is an error. */
    if (out.failure && out.failure != EPIPE)
        return error_errno(err, out.failure, "%s is sealed, but its stdout could not be written",
                           entry.self.id);
    /* Stdout and stderr may be the same pipe, and the summary would then wait for the same stalled
     * reader. */
    if (out.abandoned || errors.abandoned || (quiet && !status_lacks_files(&entry.outcome)))
        return entry.outcome.exit_code;
    if (errors.mid_line || (out.terminal && errors.terminal && out.mid_line))
        fputc('\n', stderr);
    for (const char *note = NULL; (note = buffer_next_item(&notes, note));)
        output_line(stderr, "outseal: %s", note);
    return entry_text_print_summary(broker, &entry, stderr, "outseal: ", err) < 0
               ? -1
               : entry.outcome.exit_code;
}

static int run_as_json(const struct broker *broker, const struct run_request *request,
                       struct error *err)
{
    OWNED_ENTRY entry = {0};
    int result = broker->backend->run(broker, request, &entry, err);
    raw_terminal_restore();
    if (result < 0 || entry_text_print_json(broker, &entry, err) < 0)
        return -1;
    return entry.outcome.exit_code;
}

/* Returns whether this process seems to have been given data on stdin. A terminal and /dev/null do
 * not count. */
static bool stdin_has_data(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && !S_ISCHR(status.st_mode) &&
           !(S_ISREG(status.st_mode) && status.st_size == 0);
}

static int carry_out(struct broker *broker, const struct arguments *arguments,
                     struct run_request *request, struct error *err)
{
    bool quiet = arguments_has(arguments, "quiet");
    bool has_terminal = arguments_has(arguments, "tty");
    if (quiet || has_terminal)
        broker->progress.phase = NULL;
    OWNED_BUFFER cell = {0};
    bool cell_takes_stdin = request->cell && strcmp(request->cell, "-") == 0;
    if (cell_text_read(request, &cell, err) < 0 || cancel_listen(request, err) < 0 ||
        (has_terminal && raw_terminal_prepare(request, err) < 0))
        return -1;
    request->stdin_fails = request->stdin_fd < 0 && !cell_takes_stdin && stdin_has_data();
    if (broker->backend->runs_outlive_process && !has_terminal)
        cancel_allow_early_exit();
    int code = arguments_has(arguments, "json") ? run_as_json(broker, request, err)
                                                : run_live(broker, request, quiet, err);
    return code < 0 && err->code == ECANCELED ? EXIT_CANCELLED : code;
}

static int run(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request request;
    return run_flags_read(arguments, &request, err) < 0
               ? -1
               : carry_out(broker, arguments, &request, err);
}

const struct command command_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .summary = "Run a command in a new container, and seal what it leaves",
    .details =
        "The command starts in /outbox, which is kept along with /home/sandbox. It has no\n"
        "network unless you grant some, and policy.json in the store may narrow what you can\n"
        "ask for.\n\n"
        "Exits with the command's code; 124 on timeout; 125 if Outseal refused, failed\n"
        "or withheld a secret; 126 or 127 if the command cannot be run or found; 128+N on\n"
        "signal N; 130 if cancelled; 137 on the memory or outbox limit.\n\n"
        "  outseal run -c job -i data.csv=./data.csv -- sh -c 'sort /inbox/data.csv > sorted'\n"
        "  outseal run -c job -- wc -l sorted\n"
        "  outseal run -c job --cell 'rows = open(\"sorted\").readlines(); len(rows)'\n"
        "  outseal run -c job --read-host github.com -- git clone https://github.com/USER/REPO\n",
    .flags = run_flags,
    .execute = run,
    .runs_command = true,
    .remote = REMOTE_WORKS,
    .new_store = NEW_STORE_TOLD_IN_SUMMARY,
};

static int exec(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request request;
    json_auto_t *session = NULL;
    OWNED_BUFFER argv = {0};
    OWNED_BUFFER channel = {0};
    const char *name = arguments_operand(arguments, 0);
    for (const char *word = name; (word = buffer_next_item(&arguments->operands, word));)
        buffer_append_item(&argv, word);
    if (buffer_check(&argv, err) < 0 || run_flags_read(arguments, &request, err) < 0 ||
        live_run_find_session(broker, name, &channel, err) < 0 ||
        broker->backend->session_describe(broker, channel.data, &session, err) < 0)
        return -1;
    request.argv = &argv;
    request.channel = channel.data;
    request.session = value_text(session, "id");
    if (arguments_has(arguments, "tty"))
        request.stdin_fd = STDIN_FILENO;
    request.streams_stdin = request.stdin_fd >= 0;
    return carry_out(broker, arguments, &request, err);
}

static const struct flag exec_flags[] = {
    {"timeout", "TIME", .help = "Wall clock (the session's --timeout; with --tty, its lifetime)"},
    {"cwd", "FOLDER", .help = "Start in this folder of the container (/outbox)"},
    ENV_FLAG,
    RUN_CELL_FIELD(RUN_ROW_AS_FLAG),
    {"input", "NAME=PATH", "Show PATH or @REF[:PATH] as /inbox/NAME while the command runs",
     .letter = 'i', .repeats = true},
    {"stdin", .help = "Pass stdin to the command as it arrives, and store it"},
    {"tty", .help = "Give the command a terminal of its own; implies --stdin"},
    FLAG_LABEL,
    FLAG_QUIET,
    {.name = "json", .help = "Print the result as JSON, in place of the live output"},
    {0},
};

const struct command command_exec = {
    .name = "exec",
    .operands = "CHANNEL -- COMMAND...",
    .min_operands = 2,
    .max_operands = ANY_NUMBER,
    .summary = "Run a command in a channel's session, and seal what the session has written",
    .details =
        "A process that the command leaves in the background keeps running. The output and the\n"
        "exit codes are those of 'run'. 'outseal session start' begins a session.\n\n"
        "  outseal exec web -- sh -c 'python3 -m http.server 8000 >/tmp/log 2>&1 &'\n"
        "  outseal exec web -- curl -s localhost:8000\n"
        "  outseal exec web --tty -- python3\n",
    .flags = exec_flags,
    .execute = exec,
    .runs_command = true,
    .remote = REMOTE_WORKS,
};
