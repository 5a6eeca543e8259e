/* Implements the MCP tools history, fork, rollback and verify. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "base/text.h"
#include "broker/channel/channel.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/put_fork_reset.h"
#include "broker/core/exit_status.h"
#include "broker/mcp/tools.h"
#include "broker/verify/verify_json.h"
#include "broker/view/describe.h"

enum {
    DEFAULT_STEPS = 20,
    MAX_STEPS = 100,
    MAX_CHANNELS = 50,
    WHAT_BYTES = 120,
};

struct step_rows {
    const struct broker *broker;
    json_t *list;
};

/* Returns the digest of the code that run_code ran, or NULL. The history shows that code, because
 * the command is always the same. */
static const struct digest *code_of(const struct entry *entry)
{
    if (strcmp(value_text(entry->request, "caller"), CALLER_MCP) != 0)
        return NULL;
    return entry->input_count > 0 ? &entry->inputs[0].digest
           : entry->has_stdin     ? &entry->stdin_digest
                                  : NULL;
}

static int describe_step(const struct broker *broker, const struct entry *entry, struct buffer *to,
                         struct error *err)
{
    json_auto_t *details = NULL;
    enum session_event event = session_entry_event(entry);
    if (event == SESSION_EVENT_COMMAND)
        buffer_printf(to, "(session) ");
    if (session_event_is_start_or_end(event)) {
        describe_session(entry, to);
    } else if (entry->kind == ENTRY_PUT) {
        if (entry_list(broker->store, entry, "names", &details, err) < 0)
            return -1;
        value_to_bytes(json_array_get(details, 0), to);
    } else if (entry->kind != ENTRY_RUN) {
        buffer_printf(to, "the files of %s", caller_name_link(broker, &entry->parent).text);
    } else if (code_of(entry)) {
        if (object_read(broker->store, code_of(entry), (struct sink[]){sink_to_buffer(to)}, err) ==
            0)
            return 0;
        buffer_printf(to, "(pruned)");
        return missing_content_tolerate(broker, entry, code_of(entry), err);
    } else if (describe_summary(broker, entry, &details, err) == 0) {
        describe_command(details, WHAT_BYTES, to);
    } else {
        return -1;
    }
    return 0;
}

static int add_step(void *context, const struct entry *entry, struct error *err)
{
    struct step_rows *rows = context;
    OWNED_BUFFER what = {0};
    if (describe_step(rows->broker, entry, &what, err) < 0)
        return -1;
    if (what.size > WHAT_BYTES + strlen("...")) {
        buffer_truncate(&what, text_complete_size(what.data, WHAT_BYTES));
        buffer_printf(&what, "...");
    }
    value_push(&rows->list,
               json_pack("{ss ss so ss}", "id", entry->self.id, "outcome",
                         status_verdict(entry).text, "what", value_from_lossy(what.data, what.size),
                         "finished", entry->finished.text));
    return 0;
}

static int add_channel(void *names, const struct entry *head, struct error *err)
{
    if (json_array_append_new(names, json_string(head->channel)) < 0)
        return error_memory(err);
    return json_array_size(names) == MAX_CHANNELS ? VISIT_STOP : 0;
}

int tool_history(struct tool_use *use, struct error *err)
{
    uint64_t limit = tool_use_number(use, "limit") ?: DEFAULT_STEPS;
    struct log_range span = {.most = limit < MAX_STEPS ? limit : MAX_STEPS,
                             .before = tool_use_number(use, "before")};
    struct step_rows rows = {.broker = use->broker, .list = json_array()};
    json_auto_t *channels = json_array();
    bool listed = channel_history(use->broker, use->channel, &span, add_step, &rows, err) == 0 ||
                  (err->kind == ERROR_NOT_FOUND && tool_use_is_on_new_channel(use));
    use->answer =
        json_pack("{ss so sO}", "channel", use->channel, "steps", rows.list, "channels", channels);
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
        edit_fork(use->broker, use->ref.data, channel, &entry, err) < 0)
        return -1;
    return report_move(use, &entry);
}

int tool_rollback(struct tool_use *use, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (!value_text(use->arguments, "step")[0])
        buffer_printf(&use->ref, "~1");
    if (edit_reset(use->broker, use->channel, use->ref.data, &entry, err) < 0)
        return -1;
    return report_move(use, &entry);
}

int tool_verify(struct tool_use *use, struct error *err)
{
    static const char *const keys[] = {"ok", "id", "entries", "bytes", "holds", "signers"};
    OWNED_BUFFER required = {0};
    json_auto_t *verdict = NULL;
    if (value_text(use->arguments, "require")[0])
        buffer_append_item(&required, value_text(use->arguments, "require"));
    if (findings_check(use->broker, use->ref.data, &required, &verdict, err) < 0)
        return -1;
    use->failed = !json_is_true(json_object_get(verdict, "ok"));
    use->answer = use->failed ? json_incref(verdict) : json_object();
    for (size_t i = 0; !use->failed && i < COUNT_OF(keys); i++)
        value_set(&use->answer, keys[i], json_incref(json_object_get(verdict, keys[i])));
    return 0;
}
