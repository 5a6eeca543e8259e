/* Implements the MCP tools run_code and run_command, and what run_cell shares with them. Each
 * builds the same JSON request that an HTTP caller would send. */
#include <limits.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "base/os/dir.h"
#include "broker/core/exit_status.h"
#include "broker/grants/environment.h"
#include "broker/grants/grant_text.h"
#include "broker/grants/read_only_hint.h"
#include "broker/mcp/answer_deadline.h"
#include "broker/mcp/tool_changes.h"
#include "broker/service/run_request_json.h"
#include "broker/view/describe.h"

enum {
    MAX_WITHHELD = 10,
};

json_t *tool_run_show_output(struct buffer *text)
{
    /* A control character would take six bytes in JSON, and would tell the model nothing. */
    for (size_t at = 0; at < text->size; at++)
        if (tools_is_control_byte(text->data[at]))
            text->data[at] = '?';
    return value_from_lossy(text->data, text->size);
}

void tool_run_add_stream(struct tool_use *use, size_t stream, struct buffer *text)
{
    value_set(&use->answer, entry_stream_name(stream), tool_run_show_output(text));
}

/* Lists the first files that were left out of the state because they hold a secret. `others` gets
 * the number of the other files that the run wrote and that were not kept as they were. What was
 * left out of the operator's inputs does not concern the model. */
static int add_withheld(struct tool_use *use, const struct entry *entry, uint64_t *others,
                        struct error *err)
{
    json_auto_t *skipped = NULL;
    if (value_unspill(use->broker->store, entry->skipped, &skipped, err) < 0)
        return -1;
    json_auto_t *paths = json_array();
    uint64_t of_inputs = 0;
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const json_t *item = json_array_get(skipped, i);
        OWNED_BUFFER path = {0};
        value_to_bytes(json_object_get(item, "path"), &path);
        of_inputs += dir_contains("/inbox", buffer_text(&path));
        if (strcmp(value_text(item, "reason"), "secret") == 0 &&
            json_array_size(paths) < MAX_WITHHELD)
            value_push(&paths,
                       value_from_lossy(path.data, path.size < NAME_MAX ? path.size : NAME_MAX));
    }
    *others = entry->skipped_count - of_inputs - json_array_size(paths);
    if (json_array_size(paths) > 0)
        value_set(&use->answer, "withheld", TAKE(paths));
    return 0;
}

static void add_note(struct tool_use *use, const struct entry *entry, const struct limits *limits,
                     uint64_t not_kept)
{
    struct buffer *note = &use->note;
    tool_use_note_new_channel(use, entry);
    bool ended_with_session = strcmp(session_entry_pause(entry), "ended") == 0;
    if (strcmp(entry->outcome.status, "timeout") == 0 && !ended_with_session &&
        !session_entry_is_background(entry))
        buffer_printf(note, "It ran out of time; a run can have %s. %s",
                      units_time(answer_deadline_timeout(use->call, limits)).text,
                      use->session ? "Use start_command for longer work. " : "");
    if (strcmp(entry->outcome.status, "memory_limit") == 0)
        buffer_printf(note, "It ran out of memory; %s has %s. ",
                      use->session ? "the whole session" : "a run",
                      units_size(limits->of[LIMIT_MEMORY]).text);
    if (entry->outcome.error[0])
        buffer_printf(note, "%s%s%s. ", ended_with_session ? "It was cut short: " : "",
                      entry->outcome.error,
                      entry->advanced ? "" : "; the channel does not have its files");
    if (json_object_get(use->answer, "withheld"))
        buffer_printf(note,
                      "What it wrote to the files under withheld was not kept, because it holds a "
                      "secret. Read a secret from its variable, and do not save it. ");
    if (not_kept > 0)
        buffer_printf(note, "%s of its files could not be kept as they were. ",
                      units_count(not_kept).text);
    if (state_tree_replaced_home(entry))
        buffer_printf(note, "It started with an empty home, because a bundle left the home out. ");
    if (read_only_hint_applies(use->broker, entry))
        buffer_printf(note, "The image is read-only without the grant writable_root, which the "
                            "operator gives with --writable-root. ");
    grant_text_missing(use->broker, entry, "Only the operator can grant hosts: ", ". ", note);
    if (json_array_size(json_object_get(entry->network, "missing")) > 0)
        grant_text_network(entry->network, note);
}

int tool_run_add_results(struct tool_use *use, const struct entry *entry,
                         const struct limits *limits, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++)
        if (entry->streams[i].kept.size > TOOL_STREAM_BYTES)
            tool_use_add_link(use, entry->self.id, entry_stream_name(i), "",
                              entry->streams[i].kept.size);
    uint64_t not_kept = 0;
    if (add_withheld(use, entry, &not_kept, err) < 0)
        return -1;
    add_note(use, entry, limits, not_kept);
    return tool_changes_add(use, describe_base(use->broker, entry), entry, err);
}

static int report(struct tool_use *use, const struct entry *entry, const struct limits *limits,
                  struct error *err)
{
    use->failed = !status_is_success(&entry->outcome);
    use->answer = json_pack("{ss ss ss si}", "id", entry->self.id, "channel", entry->channel,
                            "status", entry->outcome.status, "exit_code", entry->outcome.exit_code);
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++) {
        OWNED_BUFFER text = {0};
        if (output_excerpt_read(use->broker->store, &entry->streams[i], TOOL_STREAM_BYTES, &text,
                                err) < 0)
            return -1;
        tool_run_add_stream(use, i, &text);
    }
    /* A cell's own pictures come before those that it saved. */
    if (entry->cell.present && tool_cell_add_result(use, entry, err) < 0)
        return -1;
    return tool_run_add_results(use, entry, limits, err);
}

/* Copies the tool's arguments that are fields of a run request into the request's JSON. */
static void add_fields(const struct tool_use *use, json_t **document)
{
    RUN_FIELD_EACH (field) {
        json_t *value = field->tool_help ? json_object_get(use->arguments, field->key) : NULL;
        if (!value)
            continue;
        json_auto_t *part = field->group ? json_pack("{s{sO}}", field->group, field->key, value)
                                         : json_pack("{sO}", field->key, value);
        if (json_object_update_recursive(*document, part) < 0)
            json_decref(TAKE(*document));
    }
    value_set(document, "channel", json_string(use->channel)); /* by its full name */
}

int tool_run_prepare(struct tool_use *use, json_t *document, struct parsed_request *parsed,
                     struct error *err)
{
    json_auto_t *whole = document;
    add_fields(use, &whole);
    if (use->session)
        value_set(&whole, "session", json_string("")); /* The session may not have started yet. */
    if (!whole)
        return error_memory(err);

    OWNED_POLICY policy = {0};
    struct run_request *request = &parsed->request;
    if (parsed_request_check_shape(whole, err) < 0 ||
        parsed_request_read(parsed, whole, use->call->terms, err) < 0 ||
        tools_load_policy(use->call, &policy, &request->operator_limits, err) < 0)
        return -1;
    if (!use->session)
        return 0;
    /* A session lets a command choose any timeout, but the model may only lower the operator's. */
    struct limits asked = request->limits;
    if (policy_resolve_limits(&policy, &request->operator_limits, &asked, err) < 0 ||
        session_table_start(use->call->sessions, use->session, use->broker,
                            &request->operator_limits, use->call->cancel_fd, err) < 0)
        return -1;
    request->session = use->session->started.id;
    return 0;
}

/* A timeout that is over the operator's limit is left as it is, so that the run is refused. */
static void shorten_timeout(const struct mcp_call *call, struct run_request *request)
{
    uint64_t *asked = &request->limits.of[LIMIT_TIMEOUT];
    uint64_t most = answer_deadline_timeout(call, &request->operator_limits);
    if (!*asked || (*asked > most && *asked <= request->operator_limits.of[LIMIT_TIMEOUT]))
        *asked = most;
}

int tool_run_execute(struct tool_use *use, json_t *document, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_PARSED_REQUEST parsed = {0};
    OWNED_ANSWER_DEADLINE deadline = {.timer = -1, .either = -1};
    const struct limits *limits = &parsed.request.operator_limits;
    if (tool_run_prepare(use, document, &parsed, err) < 0 ||
        answer_deadline_open(&deadline, use->call, limits, err) < 0)
        return -1;
    shorten_timeout(use->call, &parsed.request);
    parsed.request.cancel_fd = deadline.either;
    int result = run_execute(use->broker, &parsed.request, &entry, err);
    bool is_late = io_is_ready(deadline.timer);
    if (result < 0 && is_late && err->code == ECANCELED)
        return error_set(err, ERROR_BUSY,
                         "nothing was run, because earlier work took the %s in which a call is "
                         "answered; call again",
                         units_time(ANSWER_DEADLINE_MS).text);
    if (result == 0 && is_late && strcmp(entry.outcome.status, "cancelled") == 0)
        buffer_printf(
            &use->note,
            "It was stopped because a call is answered within %s, which includes its wait "
            "for earlier work. ",
            units_time(ANSWER_DEADLINE_MS).text);
    return result ?: report(use, &entry, limits, err);
}

/* Returns a request in which `program` runs `code` from a file of the inbox. */
static json_t *run_from_file(const char *program, const char *file, const char *code)
{
    return json_pack("{s[ss+] s{ss ss}}", "argv", program, "/inbox/", file, "code", "name", file,
                     "text", code);
}

json_t *tool_run_shell_request(const char *command)
{
    json_t *request = strlen(command) > MAX_ARGUMENT_BYTES
                          ? run_from_file("sh", "main.sh", command)
                          : json_pack("{s[sss]}", "argv", "sh", "-c", command);
    value_set(&request, "prefer_bash", json_true());
    return request;
}

int tool_run_command(struct tool_use *use, struct error *err)
{
    return tool_run_execute(use, tool_run_shell_request(value_text(use->arguments, "command")),
                            err);
}

/* Python looks for modules beside the script, which is in the inbox. PYTHONPATH lets the script
 * import the files in the folder that it starts in. */
static json_t *python_path(const struct tool_use *use)
{
    const char *cwd = value_text(use->arguments, "cwd");
    const char *start = cwd[0] == '/' ? "" : cwd[0] ? "/outbox/" : "/outbox";
    const char *theirs = environment_find(use->call->terms->variables, "PYTHONPATH");
    return json_pack("{ss+++}", "PYTHONPATH", start, cwd, theirs ? ":" : "", theirs ?: "");
}

int tool_run_code(struct tool_use *use, struct error *err)
{
    static const struct {
        const char *names;
        const char *program;
        /* With no file, the code goes to stdin, so that Node resolves paths in the outbox. */
        const char *file;
    } languages[] = {
        {" python python3 py ", "python3", "main.py"},
        {" bash shell ", "bash", "main.sh"},
        {" sh ", "sh", "main.sh"},
        {" javascript js node nodejs ", "node", NULL},
    };
    const char *asked = value_text(use->arguments, "language");
    const char *code = value_text(use->arguments, "code");
    OWNED_BUFFER word = {0};
    buffer_printf(&word, " %s ", asked[0] ? asked : "python");
    for (size_t i = 0; i < COUNT_OF(languages); i++) {
        const char *file = languages[i].file;
        if (!strcasestr(languages[i].names, buffer_text(&word)))
            continue;
        if (!file)
            return tool_run_execute(
                use, json_pack("{s[ss] ss}", "argv", languages[i].program, "-", "code", code), err);
        json_t *request = run_from_file(languages[i].program, file, code);
        if (strcmp(file, "main.py") == 0)
            value_set(&request, "env", python_path(use));
        else
            value_set(&request, "prefer_bash", json_true());
        return tool_run_execute(use, request, err);
    }
    return error_set(err, ERROR_INVALID,
                     "'%s' cannot be run; choose python, bash, sh or javascript, or use write_file "
                     "and run_command",
                     asked);
}
