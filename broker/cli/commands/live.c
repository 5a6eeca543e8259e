/* Implements the commands `ps`, `cancel` and `logs`, which work on the runs of any process. */
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/backend/backend.h"
#include "broker/channel/ref.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/live_run.h"
#include "broker/cli/output.h"

static json_t *describe_row(const json_t *run)
{
    static const char *const fields[] = {"id",      "channel", "status", "argv",
                                         "started", "session", "labels"};
    json_t *row = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        value_set(&row, fields[i], json_incref(json_object_get(run, fields[i])) ?: json_null());
    return row;
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    json_auto_t *runs = NULL;
    struct output_list rows = {.json = arguments_has(arguments, "json")};
    if (broker->backend->live_runs(broker, &runs, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        if (!rows.json)
            entry_text_print_live_row(json_array_get(runs, i));
        else if (output_list_add(&rows, describe_row(json_array_get(runs, i)), err) < 0)
            return -1;
    }
    output_list_end(&rows);
    return 0;
}

const struct command command_ps = {
    .name = "ps",
    .operands = "",
    .summary = "List the runs that have not ended, whichever process started them",
    .details = "A session's commands are listed, and 'outseal session ls' lists the sessions.\n",
    .flags = json_only,
    .execute = list,
    .remote = REMOTE_WORKS,
};

static int cancel(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_ENTRY entry = {0};
    json_auto_t *live = NULL;
    const char *ref = arguments_operand(arguments, 0);
    if (live_run_resolve(broker, ref, true, &entry, &live, err) < 0)
        return -1;
    if (!live && !ref_begins_id(ref, entry.self.id))
        return error_set(err, ERROR_NOT_FOUND, "'%s' has no live run; 'outseal ps' lists them",
                         ref);
    if (!live && session_entry_event(&entry) == SESSION_EVENT_START)
        return error_set(
            err, ERROR_INVALID,
            "%s is the start of a session; end a session with 'outseal session stop %s'",
            entry.self.id, entry.channel);
    const char *id = value_text(live, "id");
    if ((live && (broker->backend->cancel(broker, id, err) < 0 ||
                  ref_resolve(broker, id, &entry, err) < 0)) ||
        broker->backend->prefetch_entry(broker, &entry, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return entry_text_print_json(broker, &entry, err);
    return arguments_has(arguments, "quiet")
               ? 0
               : entry_text_print_summary(broker, &entry, stdout,
                                          live ? "" : "it had ended already: ", err);
}

const struct command command_cancel = {
    .name = "cancel",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Cancel a run that has not ended",
    .details = "What the run has written is sealed, as after Ctrl-C, and this waits for that.\n"
               "A channel's name stands for its live run. A run that has ended is only shown.\n",
    .flags = quiet_or_json,
    .execute = cancel,
    .remote = REMOTE_WORKS,
};

static int logs(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED(output_stream_close) struct output_stream out;
    OWNED(output_stream_close) struct output_stream errors;
    struct output_position streams[] = {{.to = output_stream_open(&out, STDOUT_FILENO, -1)},
                                        {.to = output_stream_open(&errors, STDERR_FILENO, -1)}};
    OWNED_ENTRY entry = {0};
    json_auto_t *live = NULL;
    bool follows = arguments_has(arguments, "follow");
    if (live_run_resolve(broker, arguments_operand(arguments, 0), true, &entry, &live, err) < 0)
        return -1;
    if (live)
        return broker->backend->follow(broker, value_text(live, "id"), follows, streams, err);
    if (entry.kind != ENTRY_RUN)
        return error_set(err, ERROR_INVALID,
                         "%s is a %s, and has no output; 'outseal log --kind run' lists the runs",
                         entry.self.id, entry_kind_name(entry.kind));
    struct read_request read = {.part = READ_PACK_OUTPUT, .where = entry.self.id};
    return broker->backend->prefetch(broker, &read, err) < 0
               ? -1
               : run_output_write(broker, &entry, streams, err);
}

const struct command command_logs = {
    .name = "logs",
    .operands = "REF",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print a run's stdout and stderr, even if it has not ended",
    .details = "Each stream goes to the same stream of this command. A channel's\n"
               "name stands for its live run if it has one.\n",
    .flags =
        (const struct flag[]){{"follow", NULL, "Keep printing until the run ends", .letter = 'f'},
                              {0}},
    .execute = logs,
    .remote = REMOTE_WORKS,
};
