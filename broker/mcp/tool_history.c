/* Implements the MCP tools history, fork, rollback and verify. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/session_entry.h"
#include "base/text.h"
#include "broker/channel/channel_edit.h"
#include "broker/channel/channel_history.h"
#include "broker/channel/missing_content.h"
#include "broker/core/exit_status.h"
#include "broker/mcp/model_steps.h"
#include "broker/mcp/tool_changes.h"
#include "broker/verify/verify_json.h"
#include "broker/view/describe.h"

enum {
    DEFAULT_STEPS = 20,
    MAX_STEPS = 100,
    MAX_EXAMINED = 1000, /* entries for one answer, of which a session's may not be listed */
    MAX_CHANNELS = 50,
    WHAT_BYTES = 120,
};

struct step_rows {
    const struct broker *broker;
    json_t *list;
    uint64_t most;
    bool has_sessions; /* The server runs with --session. */
};

static int describe_step(const struct broker *broker, const struct entry *entry, struct buffer *to,
                         struct error *err)
{
    json_auto_t *details = NULL;
    OWNED_SCRIPT script = {0};
    if (session_event_is_start_or_end(session_entry_event(entry))) {
        describe_session(entry, to);
    } else if (entry->kind == ENTRY_PUT) {
        if (entry_list(broker->store, entry, "names", &details, err) < 0)
            return -1;
        value_to_bytes(json_array_get(details, 0), to);
    } else if (entry->kind == ENTRY_MERGE) {
        buffer_printf(to, "merged with %s", caller_name_link(broker, &entry->merged).text);
    } else if (entry->kind != ENTRY_RUN) {
        buffer_printf(to, "the files of %s", caller_name_link(broker, &entry->parent).text);
    } else if (script_read(broker->store, entry, &script, err) < 0) {
        return -1;
    } else if (script.name && strcmp(value_text(entry->request, "caller"), CALLER_MCP) == 0) {
        /* The command that runs the model's code is always the same, so the code is shown. */
        if (object_read(broker->store, &script.digest, (struct sink[]){sink_to_buffer(to)}, err) ==
            0)
            return 0;
        buffer_printf(to, "(pruned)");
        return missing_content_tolerate(broker, entry, &script.digest, err);
    } else {
        if (describe_summary(broker, entry, &details, err) < 0)
            return -1;
        describe_command(details, WHAT_BYTES, to);
    }
    return 0;
}

/* Returns the text as a JSON string, after shortening it in place if it is long. */
static json_t *summarize(struct buffer *text)
{
    if (text->size > WHAT_BYTES + strlen("...")) {
        buffer_truncate(text, text_complete_size(text->data, WHAT_BYTES));
        buffer_printf(text, "...");
    }
    return value_from_lossy(text->data, text->size);
}

static int add_step(void *context, const struct entry *entry, struct error *err)
{
    struct step_rows *rows = context;
    OWNED_BUFFER what = {0};
    bool is_step = model_steps_is_step(rows->broker, entry);
    enum session_event event = session_entry_event(entry);
    if (rows->has_sessions && session_event_is_start_or_end(event) &&
        status_is_success(&entry->outcome) && !model_steps_changed_files(rows->broker, entry))
        return 0;
    if (event == SESSION_EVENT_COMMAND && !rows->has_sessions)
        buffer_printf(&what, "(session) ");
    /* The usual description names the session by the id of its start, which is not listed. */
    if (event == SESSION_EVENT_END && rows->has_sessions)
        buffer_printf(&what, "the end of the session%s",
                      model_steps_changed_files(rows->broker, entry) ? ", with what it had written"
                                                                     : "");
    else if (describe_step(rows->broker, entry, &what, err) < 0)
        return -1;
    json_t *row =
        json_pack("{ss ss so ss}", "id", entry->self.id, "outcome", status_verdict(entry).text,
                  "what", summarize(&what), "finished", entry->finished.text);
    if (rows->has_sessions && session_entry_is_background(entry))
        value_set(&row, "background", json_true());
    if (!is_step)
        value_set(&row, "counts_as_step", json_false());
    value_push(&rows->list, row);
    return json_array_size(rows->list) == rows->most ? VISIT_STOP : 0;
}

static int add_channel(void *names, const struct entry *head, struct error *err)
{
    if (json_array_append_new(names, json_string(head->channel)) < 0)
        return error_memory(err);
    return json_array_size(names) == MAX_CHANNELS ? VISIT_STOP : 0;
}

/* A background command has no entry until it ends, so those that still run are listed apart. */
static void add_running(struct tool_use *use)
{
    json_t *running = json_array();
    for (size_t i = 0; i < use->session->command_count; i++) {
        struct background_command *command = use->session->commands[i];
        if (!background_command_has_ended(command))
            value_push(&running, json_pack("{ss so}", "id", command->reserved_id.self.id, "what",
                                           summarize(&command->line)));
    }
    value_set(&use->answer, "running", running);
}

int tool_history(struct tool_use *use, struct error *err)
{
    uint64_t limit = tool_use_number(use, "limit") ?: DEFAULT_STEPS;
    struct log_range span = {.most = MAX_EXAMINED, .before = tool_use_number(use, "before")};
    struct step_rows rows = {.broker = use->broker,
                             .list = json_array(),
                             .most = limit < MAX_STEPS ? limit : MAX_STEPS,
                             .has_sessions = use->session};
    json_auto_t *channels = json_array();
    const char *store = store_path(use->broker->store);
    bool listed = channel_history(use->broker, use->channel, &span, add_step, &rows, err) == 0 ||
                  (err->kind == ERROR_NOT_FOUND && tool_use_is_on_new_channel(use));
    use->answer = json_pack("{so ss so sO}", "store", value_from_lossy(store, strlen(store)),
                            "channel", use->channel, "steps", rows.list, "channels", channels);
    if (use->session)
        add_running(use);
    if (span.before > 0)
        value_set(&use->answer, "next_before", json_integer((json_int_t)span.before));
    return !listed || channel_list(use->broker, "", add_channel, channels, err) < 0 ? -1 : 0;
}

static int report_move(struct tool_use *use, const struct entry *entry)
{
    use->answer = json_pack("{ss ss ss}", "id", entry->self.id, "channel", entry->channel,
                            "files_of", entry->parent.id);
    return 0;
}

int tool_fork(struct tool_use *use, struct error *err)
{
    OWNED_ENTRY entry = {0};
    char channel[CHANNEL_MAX + 1];
    if (tools_name_channel(use->broker->caller, value_text(use->arguments, "new_channel"), channel,
                           err) < 0 ||
        channel_fork(use->broker, use->ref.data, channel, &entry, err) < 0)
        return -1;
    return report_move(use, &entry);
}

/* The rollback has happened, so a failure here is only news. The next command tries again. */
static void restart_session(struct tool_use *use)
{
    OWNED_POLICY policy = {0};
    struct limits limits;
    struct error err;
    if (tools_load_policy(use->call, &policy, &limits, &err) < 0 ||
        session_table_start(use->call->sessions, use->session, use->broker, &limits,
                            use->call->cancel_fd, &err) < 0)
        buffer_printf(&use->session->news, "The files were put back, but %s. ", err.message);
}

/* The last step may have written only a cache, so the model is shown what it has undone. The
 * rollback has happened, so a failure only leaves the list out. */
static void list_undone(struct tool_use *use, const struct entry *reset)
{
    struct error ignored;
    OWNED_ENTRY previous = {0};
    if (broker_read(use->broker, &reset->previous.digest, &previous, &ignored) == 0)
        tool_changes_add(use, &previous.state, reset, &ignored);
}

/* The step is found and checked first, because ending a session adds entries and cannot be undone.
 */
int tool_rollback(struct tool_use *use, struct error *err)
{
    OWNED_BUFFER ref = {0};
    OWNED_ENTRY target = {0};
    OWNED_ENTRY entry = {0};
    bool had_session = use->session && use->session->holder;
    buffer_printf(&ref, "%s%s", use->ref.data, value_text(use->arguments, "step")[0] ? "" : "~1");
    if (buffer_check(&ref, err) < 0 ||
        model_steps_resolve(use->broker, ref.data, &target, err) < 0 ||
        missing_content_check_files(use->broker, &target, NULL, err) < 0 ||
        (use->session && !had_session &&
         channel_session_check_free(use->session, use->broker, err) < 0))
        return -1;
    if (had_session)
        channel_session_end(use->session, use->broker, "of the rollback");
    if (channel_reset(use->broker, use->channel, target.self.id, &entry, err) < 0)
        return -1;
    if (had_session)
        restart_session(use);
    report_move(use, &entry);
    list_undone(use, &entry);
    return 0;
}

int tool_verify(struct tool_use *use, struct error *err)
{
    static const char *const keys[] = {"ok", "id", "entries", "bytes", "holds", "signers"};
    OWNED_BUFFER required = {0};
    json_auto_t *verdict = NULL;
    if (value_text(use->arguments, "require")[0])
        buffer_append_item(&required, value_text(use->arguments, "require"));
    if (findings_check(use->broker, use->ref.data, &required, false, &verdict, err) < 0)
        return -1;
    use->failed = !json_is_true(json_object_get(verdict, "ok"));
    use->answer = use->failed ? json_incref(verdict) : json_object();
    for (size_t i = 0; !use->failed && i < COUNT_OF(keys); i++)
        value_set(&use->answer, keys[i], json_incref(json_object_get(verdict, keys[i])));
    return 0;
}
