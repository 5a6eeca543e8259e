/* Uses the table of MCP tools to list their schemas, check their arguments and call them. */
#include "broker/mcp/tools.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/text.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/core/json_validate.h"
#include "broker/mcp/model_steps.h"
#include "broker/mcp/tool_result.h"
#include "broker/mcp/tool_table.h"
#include "broker/mcp/tool_terms.h"

enum {
    READING_MS = 10 * 1000,
    MAX_LISTED_GRANTS = 2000, /* bytes */
};

int tools_load_policy(const struct mcp_call *call, struct policy *policy, struct limits *limits,
                      struct error *err)
{
    policy->token = CALLER_MCP;
    *limits = (struct limits){0};
    if (policy_load(call->broker, policy, err) < 0)
        return -1;
    return policy_resolve_limits(policy, &call->terms->limits, limits, err);
}

/* The list ends with a zeroed parameter. */
struct parameters {
    struct parameter all[MAX_OWN_PARAMETERS + RUN_FIELD_COUNT];
};

/* Returns NULL if this server does not offer the tool. */
static const char *description_of(const struct tool *tool, const struct mcp_call *call)
{
    return call->sessions && tool->in_session ? tool->in_session : tool->description;
}

static bool runs_code(const struct tool *tool)
{
    return tool->effect != READS && tool->effect != WRITES;
}

/* A session's grants are fixed when it starts, and a background command has no timeout. */
static bool takes_field(const struct tool *tool, const struct mcp_call *call, const char *key)
{
    if (tool->effect == RUNS || tool->effect == RUNS_ALIKE)
        return !call->sessions || strcmp(key, "grants") != 0;
    return strcmp(key, "channel") == 0 || (tool->effect == STARTS && strcmp(key, "cwd") == 0);
}

/* A tool's own parameters are followed by the fields of a run request that it takes, out of those
 * that have a `tool_help`. */
static struct parameters list_parameters(const struct tool *tool, const struct mcp_call *call)
{
    static const char *const types[] = {
        [RUN_FIELD_TEXT] = "string",  [RUN_FIELD_SWITCH] = "boolean", [RUN_FIELD_LIST] = "array",
        [RUN_FIELD_PAIRS] = "object", [RUN_FIELD_LIMIT] = "number",   [RUN_FIELD_GROUP] = "object",
    };
    struct parameters list = {0};
    struct parameter *next = list.all;
    for (size_t i = 0; i < MAX_OWN_PARAMETERS && tool->own_parameters[i].name; i++)
        *next++ = tool->own_parameters[i];
    RUN_FIELD_EACH_BY (field, tool_place) {
        if (field->tool_help && takes_field(tool, call, field->key))
            *next++ = (struct parameter){
                .name = field->key, .type = types[field->type], .description = field->tool_help};
    }
    return list;
}

static json_t *describe_parameters(const struct tool *tool, const struct mcp_call *call,
                                   const json_t *may_ask)
{
    struct parameters parameters = list_parameters(tool, call);
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const struct parameter *each = parameters.all; each->name; each++) {
        bool is_grants = strcmp(each->name, "grants") == 0;
        OWNED_BUFFER text = {0};
        if (is_grants && json_object_size(may_ask) == 0)
            continue;
        buffer_printf(&text, "%s%s", each->description, is_grants ? " Allowed are: " : "");
        if (is_grants)
            value_dump(may_ask, JSON_COMPACT | JSON_ENSURE_ASCII, &text, &(struct error){0});
        buffer_truncate(&text, MAX_LISTED_GRANTS);
        value_set(&properties, each->name,
                  json_pack("{ss ss}", "type", each->type, "description", buffer_text(&text)));
        if (each->required)
            value_push(&required, json_string(each->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

int tools_list(struct mcp_call *call, json_t **result, struct error *err)
{
    OWNED_POLICY policy = {0};
    struct limits limits;
    if (tools_load_policy(call, &policy, &limits, err) < 0)
        return -1;
    const json_t *may_ask = call->sessions ? NULL : policy_own_grants(&policy);
    bool reaches_out = json_object_size(may_ask) > 0 || call->terms->new_session.publish.size > 0 ||
                       grant_request_has_network(&call->terms->grants);
    json_t *list = json_array();
    for (const struct tool *tool = tool_table; tool->name; tool++) {
        OWNED_BUFFER text = {0};
        if (!description_of(tool, call))
            continue;
        buffer_printf(&text, "%s", description_of(tool, call));
        if (tool->effect == RUNS)
            tool_terms_describe(call, &policy, &limits, &text);
        if (tool->handle == tool_run_cell && !tool_terms_keep_home(call, &policy))
            buffer_printf(&text, call->sessions
                                     ? " Here variables last only as long as the session."
                                     : " But here no variable is kept, because $HOME is not.");
        if ((tool->effect == RUNS || tool->effect == STARTS) && call->sessions)
            tool_terms_describe_session(&session_table_settings(call->sessions)->checked, &text);
        if (tool->effect == RUNS && json_object_size(may_ask) > 0)
            buffer_printf(&text, " More can be asked for with grants.");
        value_push(&list, json_pack("{ss so so s{sb sb sb}}", "name", tool->name, "description",
                                    value_from_lossy(text.data, text.size), "inputSchema",
                                    describe_parameters(tool, call, may_ask), "annotations",
                                    "readOnlyHint", tool->effect == READS, "destructiveHint", false,
                                    "openWorldHint", runs_code(tool) && reaches_out));
    }
    *result = json_pack("{so}", "tools", list);
    return 0;
}

static int check_argument(const struct parameter *parameter, const json_t *value, struct error *err)
{
    const char *type = parameter->type;
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (strcmp(type, "string") == 0 && !(parameter->takes_nul && json_is_string(value)))
        return json_validate_check_value(
            value, &(struct json_field){.check_text = json_validate_check_any_text}, err);
    if (strcmp(type, "boolean") == 0)
        return json_validate_check_boolean(value, err);
    if (strcmp(type, "number") == 0 && number < 0)
        return json_validate_wrong_type("a number that is not negative", err);
    if (strcmp(type, "integer") == 0 &&
        (number < 0 || number > 1e15 || number != (double)(uint64_t)number))
        return json_validate_wrong_type("a whole number that is not negative", err);
    return 0;
}

/* Models often give null for an argument that they mean to leave out, so a null is dropped. */
static int check_arguments(const struct tool *tool, const struct mcp_call *call, json_t *arguments,
                           struct error *err)
{
    if (!json_is_object(arguments))
        return error_set(err, ERROR_INVALID, "arguments must be an object");
    struct parameters parameters = list_parameters(tool, call);
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (arguments, next, key, value) {
        OWNED_BUFFER choices = {0};
        const struct parameter *each = parameters.all;
        for (; each->name && strcmp(each->name, key) != 0; each++)
            buffer_printf(&choices, "%s%s", choices.size > 0 ? ", " : "", each->name);
        if (!each->name)
            return json_validate_unknown_key(key, &choices, err);
        if (json_is_null(value))
            json_object_del(arguments, key);
        else if (check_argument(each, value, err) < 0)
            return error_wrap(err, "%s", key);
    }
    for (const struct parameter *each = parameters.all; each->name; each++)
        if (each->required && !json_object_get(arguments, each->name))
            return error_set(err, ERROR_INVALID, "%s is missing; give it", each->name);
    return 0;
}

int tools_name_channel(const struct caller *caller, const char *given,
                       char channel[static CHANNEL_MAX + 1], struct error *err)
{
    const char *prefix = caller->token.prefix;
    OWNED_BUFFER name = {0};
    given = strcmp(given, "main") == 0 ? prefix : given;
    if (!dir_contains(prefix, given))
        buffer_printf(&name, "%s%s", prefix, given[0] ? "/" : "");
    buffer_printf(&name, "%s", given);
    if (buffer_check(&name, err) < 0 || channel_check_name(name.data, err) < 0)
        return -1;
    memcpy(channel, name.data, name.size + 1);
    return 0;
}

struct touched_channels tools_find_channels(const struct caller *caller, const json_t *params)
{
    struct touched_channels touched = {0};
    const json_t *arguments = json_object_get(params, "arguments");
    const char *made = value_text(arguments, "new_channel");
    if (json_object_get(params, "name"))
        tools_name_channel(caller, value_text(arguments, "channel"), touched.channel,
                           &(struct error){0});
    if (made[0])
        tools_name_channel(caller, made, touched.made, &(struct error){0});
    return touched;
}

void tool_use_note_new_channel(struct tool_use *use, const struct entry *entry)
{
    if (!entry_link_is_set(&entry->previous) &&
        strcmp(use->channel, caller_prefix(use->broker)) != 0)
        buffer_printf(&use->note, NEW_CHANNEL_NOTE);
}

void tool_use_add_text(struct tool_use *use, const char *key, const char *text, size_t size)
{
    value_set(&use->answer, key, value_from_lossy(text, size));
    if (!text_is_utf8(text, size))
        buffer_printf(&use->note, "Bytes that are not UTF-8 are shown as U+FFFD. edit_file keeps "
                                  "them, but writing this text would lose them. ");
}

struct stage_limits tool_use_reading_limits(const struct tool_use *use)
{
    return (struct stage_limits){
        .cancel_fd = use->call->cancel_fd, .time_ms = READING_MS, .cure = "name a path"};
}

bool tool_use_ran_out_of_time(const struct stage *stage)
{
    return clock_ms() - stage->began_ms > stage->limits.time_ms;
}

bool tools_is_control_byte(char byte)
{
    return (uint8_t)byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t';
}

uint64_t tool_use_number(const struct tool_use *use, const char *name)
{
    return (uint64_t)json_number_value(json_object_get(use->arguments, name));
}

bool tool_use_is_on_new_channel(const struct tool_use *use)
{
    OWNED_ENTRY head = {0};
    return strcmp(use->ref.data, use->channel) == 0 &&
           channel_head(use->broker, use->channel, &head, &(struct error){0}) == 0;
}

static void tool_use_free(struct tool_use *use)
{
    if (use->session)
        session_table_give_back(use->call->sessions, use->session);
    buffer_free(&use->ref);
    json_decref(use->answer);
    buffer_free(&use->note);
    json_decref(use->pictures);
    json_decref(use->links);
}

/* Replaces a step that is written with ~N by its id. */
static int count_steps_back(struct tool_use *use, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (!strchr(use->ref.data, '~'))
        return 0;
    if (model_steps_resolve(use->broker, use->ref.data, &entry, err) < 0)
        return -1;
    buffer_truncate(&use->ref, 0);
    buffer_printf(&use->ref, "%s", entry.self.id);
    return buffer_check(&use->ref, err);
}

/* A session can end at any moment. If that kept the tool from doing anything, it is tried again. */
static int apply_in_session(const struct tool *tool, struct tool_use *use, struct error *err)
{
    use->session = session_table_borrow(use->call->sessions, use->broker, use->channel, err);
    if (!use->session || count_steps_back(use, err) < 0)
        return -1;
    if (tool->handle(use, err) == 0)
        return 0;
    if (tool->effect == READS || use->answer || !channel_session_is_lost(use->session) ||
        (err->kind != ERROR_NOT_FOUND && err->kind != ERROR_CONFLICT))
        return -1;
    channel_session_end(use->session, use->broker, NULL);
    buffer_free(&use->note);
    return tool->handle(use, err);
}

static int apply(const struct tool *tool, struct tool_use *use, json_t *arguments,
                 struct error *err)
{
    if (check_arguments(tool, use->call, arguments, err) < 0 ||
        tools_name_channel(use->broker->caller, value_text(arguments, "channel"), use->channel,
                           err) < 0)
        return -1;
    const char *step = value_text(arguments, "step");
    buffer_printf(&use->ref, "%s%s", !step[0] || step[0] == '~' ? use->channel : "", step);
    if (buffer_check(&use->ref, err) < 0 || ref_check(use->ref.data, err) < 0)
        return -1;
    if (use->call->sessions)
        return apply_in_session(tool, use, err);
    return count_steps_back(use, err) ?: tool->handle(use, err);
}

/* Takes what the model has yet to be told about the channel's session. A cancelled call gets no
 * answer, so it leaves the news for the next call. */
static struct buffer take_news(struct tool_use *use)
{
    struct buffer news = {0};
    if (use->session && !io_is_ready(use->call->cancel_fd)) {
        news = use->session->news;
        use->session->news = (struct buffer){0};
    }
    return news;
}

/* A tool that fails says so in its result and not in a protocol error, so that the model can read
 * the reason. */
int tools_call(struct mcp_call *call, json_t **result, struct error *err)
{
    const char *name = value_text(call->params, "name");
    const struct tool *tool = tool_table;
    while (tool->name && (strcmp(tool->name, name) != 0 || !description_of(tool, call)))
        tool++;
    if (!tool->name)
        return error_set(err, ERROR_INVALID, "there is no tool '%s'; tools/list has them", name);

    const json_t *given = json_object_get(call->params, "arguments");
    json_auto_t *arguments =
        given && !json_is_null(given) ? json_copy((json_t *)given) : json_object();
    OWNED(tool_use_free)
    struct tool_use use = {.call = call,
                           .broker = call->broker,
                           .arguments = arguments,
                           .runs_code = runs_code(tool),
                           .pictures = json_array(),
                           .links = json_array()};
    int outcome = apply(tool, &use, arguments, err);
    OWNED_BUFFER news = take_news(&use);
    if (outcome < 0) {
        *result = tool_result_make_failure(err, &news);
        return 0;
    }
    if (news.size > 0) {
        buffer_append(&news, buffer_text(&use.note), use.note.size);
        buffer_truncate(&use.note, 0);
        buffer_append(&use.note, news.data, news.size);
    }
    *result = tool_result_make(&use);
    return 0;
}
