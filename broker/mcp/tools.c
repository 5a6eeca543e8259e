/* Holds the table of MCP tools, and uses it to list their schemas, check their arguments and call
 * them. */
#include "broker/mcp/tools.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/core/json_validate.h"
#include "net/egress/rules.h"

enum {
    MAX_OWN_PARAMETERS = 4,
    MAX_LISTED_GRANTS = 2000, /* bytes */
};

struct parameter {
    const char *name;
    const char *type;
    const char *description;
    bool required;
    bool takes_nul;
};

/* clang-format off */
#define STEP(help) {"step", "string", .description = help " An id, or ~N for N steps back."}

static const struct tool {
    const char *name;
    tool_handler *handle;
    enum { READS, WRITES, RUNS } effect;
    const char *description;
    struct parameter own_parameters[MAX_OWN_PARAMETERS];
} tools[] = {
    {"run_code", tool_run_code, RUNS,
     "Run a program in a new container, and get its output and the files that it changed. Files in "
     "the working directory are kept for later calls; variables are not. Print what you want to "
     "see. To see a plot, save it in the working directory as a PNG file.",
     {{"code", "string", "The whole program.", .required = true},
      {"language", "string", .description = "python (the default), bash, sh or javascript."}}},
    {"run_command", tool_run_command, RUNS,
     "Run a shell command in a new container, and get its output and the files that it changed. "
     "Files in the working directory are kept for later calls; the current folder, exported "
     "variables and background processes are not.",
     {{"command", "string", "A command line or a script, for bash if there is one, or else sh.", .required = true}}},
    {"write_file", tool_write_file, WRITES,
     "Create or replace one file in the working directory, with any folders that lead to it.",
     {{"path", "string", "Relative to the working directory, like src/main.py.", .required = true},
      {"content", "string", "All of its text.", .required = true, .takes_nul = true},
      {"base64", "boolean", .description = "Whether content is base64, for a binary file."},
      {"executable", "boolean", .description = "Whether it may be run as a program."}}},
    {"read_file", tool_read_file, READS,
     "Read a file of the working directory. Text comes 16 KiB at a time, a picture as an image, and "
     "anything else as a link.",
     {{"path", "string", "Relative to the working directory.", .required = true},
      {"offset", "integer", .description = "The byte to start at: an earlier answer's next_offset."},
      STEP("To read it as it was after an earlier step.")}},
    {"list_files", tool_list_files, READS,
     "List one folder of the working directory, with each file's size.",
     {{"path", "string", .description = "The folder. Leave it out for the top."},
      {"offset", "integer", .description = "The entry to start at: an earlier answer's next_offset."},
      STEP("To list it as it was after an earlier step.")}},
    {"history", tool_history, READS,
     "List the steps so far, newest first, with their ids and outcomes, and the channels that there "
     "are.",
     {{"limit", "integer", .description = "How many steps: 20 unless given, and at most 100."},
      {"before", "integer", .description = "For older steps: an earlier answer's next_before."}}},
    {"fork", tool_fork, WRITES,
     "Copy the files to a new channel, to try something without touching the original. Then give "
     "the new name as channel to the other tools.",
     {{"new_channel", "string", "Its name, of letters, digits, '.', '_' and '-'.", .required = true},
      STEP("To start from an earlier step.")}},
    {"rollback", tool_rollback, WRITES,
     "Put every file back as it was after an earlier step. Nothing is lost: a rollback is one more "
     "step, so a second one with no step undoes the first. To go further back, name a step.",
     {STEP("Where to go back to, if not to before the last step.")}},
    {"verify", tool_verify, READS,
     "Check the signatures and the content of the files as they are now, and of every step that led "
     "to them.",
     {{"require", "string", .description = "What else must hold, with commas between: success, "
       "all-success, no-network, pinned-image, fresh, hermetic, complete."},
      STEP("To check an earlier step.")}},
};
/* clang-format on */

int tools_load_policy(const struct mcp_call *call, struct policy *policy, struct limits *limits,
                      struct error *err)
{
    policy->token = CALLER_MCP;
    *limits = (struct limits){0};
    if (policy_load(call->broker, policy, err) < 0)
        return -1;
    return policy_resolve_limits(policy, &call->terms->limits, limits, err);
}

/* Describes what lasts, the limits and the grants, so that the model need not discover them by
 * failing. */
static void describe_terms(const struct run_request *terms, const struct policy *policy,
                           const struct limits *limits, struct buffer *to)
{
    const struct grant_request *grants = &terms->grants;
    if (terms->home && terms->scratch && !policy_forbids_scratch(policy))
        buffer_printf(to, " $HOME is kept too, with what pip, npm -g, go, cargo and the like "
                          "install there, but /tmp is not.");
    else
        buffer_printf(to, " $HOME and /tmp are not kept.");
    if (grants->writable_root)
        buffer_printf(to, " It runs as root, and its changes to the system, such as packages from "
                          "apt-get, are kept.");
    else
        buffer_printf(to, " The system's folders are read-only.");
    buffer_printf(to, " A run gets %s and %s of memory.",
                  units_time(limits->of[LIMIT_TIMEOUT]).text,
                  units_size(limits->of[LIMIT_MEMORY]).text);
    if (grants->hosts.size + grants->gateways.size == 0)
        buffer_printf(to, " It has no network, so nothing can be downloaded.");
    for (const char *item = NULL; (item = buffer_next_item(&grants->hosts, item));)
        buffer_printf(to, " It can reach %s.", item);
    for (const char *item = NULL; (item = buffer_next_item(&grants->gateways, item));) {
        struct gateway gateway = {0};
        snprintf(gateway.name, sizeof gateway.name, "%.*s", (int)strcspn(item, "="), item);
        buffer_printf(to, " It can reach %s through the URL in $%s.",
                      item + strlen(gateway.name) + 1, egress_rules_variable(&gateway).text);
    }
    for (const char *item = NULL; (item = buffer_next_item(&grants->mounts, item));)
        buffer_printf(to, " It can read %s.", item);
    for (const char *item = NULL; (item = buffer_next_item(&grants->secrets, item));)
        buffer_printf(to, " It has the secret $%s.", item);
}

/* The list ends with a zeroed parameter. */
struct parameters {
    struct parameter all[MAX_OWN_PARAMETERS + RUN_FIELD_COUNT];
};

/* A tool's own parameters are followed by fields of a run request. A tool that runs code takes each
 * field that has a `tool_help`, and every other tool takes only the channel. */
static struct parameters list_parameters(const struct tool *tool)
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
        if (field->tool_help && (tool->effect == RUNS || strcmp(field->key, "channel") == 0))
            *next++ = (struct parameter){
                .name = field->key, .type = types[field->type], .description = field->tool_help};
    }
    return list;
}

static json_t *describe_parameters(const struct tool *tool, const json_t *may_ask)
{
    struct parameters parameters = list_parameters(tool);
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
    const json_t *may_ask = policy_own_grants(&policy);
    bool reaches_out = json_object_size(may_ask) > 0 ||
                       call->terms->grants.hosts.size + call->terms->grants.gateways.size > 0;
    json_t *list = json_array();
    for (const struct tool *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        OWNED_BUFFER text = {0};
        buffer_printf(&text, "%s", tool->description);
        if (tool->effect == RUNS)
            describe_terms(call->terms, &policy, &limits, &text);
        if (tool->effect == RUNS && json_object_size(may_ask) > 0)
            buffer_printf(&text, " More can be asked for with grants.");
        value_push(&list, json_pack("{ss so so s{sb sb sb}}", "name", tool->name, "description",
                                    value_from_lossy(text.data, text.size), "inputSchema",
                                    describe_parameters(tool, may_ask), "annotations",
                                    "readOnlyHint", tool->effect == READS, "destructiveHint", false,
                                    "openWorldHint", tool->effect == RUNS && reaches_out));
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
static int check_arguments(const struct tool *tool, json_t *arguments, struct error *err)
{
    if (!json_is_object(arguments))
        return error_set(err, ERROR_INVALID, "arguments must be an object");
    struct parameters parameters = list_parameters(tool);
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

void tool_use_note_new_channel(const struct tool_use *use, const struct entry *entry,
                               struct buffer *note)
{
    if (!entry_link_is_set(&entry->previous) &&
        strcmp(use->channel, caller_prefix(use->broker)) != 0)
        buffer_printf(note, "This channel is new, and began with no files; fork copies them. ");
}

void tool_use_add_note(struct tool_use *use, const struct buffer *note)
{
    if (note->size > 0)
        value_set(&use->answer, "note",
                  value_from_lossy(note->data, note->size - (note->data[note->size - 1] == ' ')));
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
    buffer_free(&use->ref);
    json_decref(use->answer);
    json_decref(use->extras);
}

static int apply(const struct tool *tool, struct tool_use *use, json_t *arguments,
                 struct error *err)
{
    if (check_arguments(tool, arguments, err) < 0 ||
        tools_name_channel(use->broker->caller, value_text(arguments, "channel"), use->channel,
                           err) < 0)
        return -1;
    const char *step = value_text(arguments, "step");
    buffer_printf(&use->ref, "%s%s", !step[0] || step[0] == '~' ? use->channel : "", step);
    if (buffer_check(&use->ref, err) < 0 || ref_check(use->ref.data, err) < 0)
        return -1;
    return tool->handle(use, err);
}

/* Returns the size of an error message without any advice to run a command, which a model cannot
 * follow. */
static size_t size_without_commands(const char *message)
{
    const char *command = strstr(message, "'outseal ");
    const char *cure = command ? memrchr(message, ';', (size_t)(command - message)) : NULL;
    return cure ? (size_t)(cure - message) : strlen(message);
}

/* A tool that fails says so in its result and not in a protocol error, so that the model can read
 * the reason. */
int tools_call(struct mcp_call *call, json_t **result, struct error *err)
{
    const char *name = value_text(call->params, "name");
    const struct tool *tool = tools;
    while (tool < tools + COUNT_OF(tools) && strcmp(tool->name, name) != 0)
        tool++;
    if (tool == tools + COUNT_OF(tools))
        return error_set(err, ERROR_INVALID, "there is no tool '%s'; tools/list has them", name);

    const json_t *given = json_object_get(call->params, "arguments");
    json_auto_t *arguments =
        given && !json_is_null(given) ? json_copy((json_t *)given) : json_object();
    OWNED(tool_use_free)
    struct tool_use use = {
        .call = call, .broker = call->broker, .arguments = arguments, .extras = json_array()};
    OWNED_BUFFER text = {0};
    if (apply(tool, &use, arguments, err) < 0) {
        *result = json_pack("{s[{ss so}] sb}", "content", "type", "text", "text",
                            value_from_lossy(err->message, size_without_commands(err->message)),
                            "isError", true);
        return 0;
    }
    if (value_dump(use.answer, JSON_COMPACT, &text, err) < 0 ||
        json_array_insert_new(use.extras, 0,
                              json_pack("{ss ss}", "type", "text", "text", text.data)) < 0)
        return error_memory(err);
    *result = json_pack("{sO sO sb}", "content", use.extras, "structuredContent", use.answer,
                        "isError", use.failed);
    return 0;
}
