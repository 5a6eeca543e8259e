/* Implements the command `why`. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "base/text.h"
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"
#include "broker/grants/grant_text.h"
#include "broker/provenance/why.h"
#include "broker/view/describe.h"

enum {
    DEFAULT_DEPTH = 2,
    BRANCH_COMMAND_BYTES = 200,
    BRANCH_SCRIPT_LINES = 10,
};

/* Prints one branch of the tree, and extends the margin for the branches beneath it. */
static void branch(struct buffer *margin, bool last, const char *text)
{
    output_line(stdout, "%s%s %s", buffer_text(margin), last ? "\u2514\u2500" : "\u251c\u2500",
                text);
    buffer_printf(margin, "%s  ", last ? " " : "\u2502");
}

static void name_entry(struct buffer *text, const char *id, const json_t *entry)
{
    const char *channel = value_text(entry, "channel");
    buffer_printf(text, "%s%s%s", id, channel[0] ? " on " : "", channel);
    if (entry)
        buffer_printf(text, ": %s%s", value_text(entry, "verdict"),
                      json_is_true(json_object_get(entry, "imported")) ? ", imported" : "");
}

static const json_t *format_input(struct buffer *text, const json_t *input)
{
    const json_t *from = json_object_get(input, "from_entry");
    const char *path = value_text(input, "path");
    if (json_object_get(input, "code") || json_object_get(input, "runner")) {
        buffer_printf(text, "%s %s: %.19s", json_object_get(input, "code") ? "code" : "runner",
                      value_text(input, "name"), value_text(input, "digest"));
        return NULL;
    }
    buffer_printf(text, "input %s: ", value_text(input, "name"));
    if (!json_is_string(json_object_get(input, "from"))) {
        buffer_printf(text, "a %s from %s, %.19s", value_text(input, "type"),
                      describe_outside_source(input), value_text(input, "digest"));
        return NULL;
    }
    buffer_printf(text, "%s of ", path[0] ? path : "the state");
    name_entry(text, value_text(input, "from"), from);
    return from;
}

/* The command of a cell only starts Outseal's own runner. */
static bool is_cell(const json_t *entry)
{
    const json_t *inputs = json_object_get(entry, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (json_object_get(json_array_get(inputs, i), "runner"))
            return true;
    return false;
}

static void format_script(struct buffer *lines, const json_t *entry)
{
    const char *line = value_text(json_object_get(entry, "script"), "text");
    const char *label = is_cell(entry) ? "cell" : "script";
    int width = (int)strlen(label);
    for (int count = 0; *line && count < BRANCH_SCRIPT_LINES; count++) {
        size_t size = strcspn(line, "\n");
        buffer_printf(lines, "%*s | ", width, count == 0 ? label : "");
        buffer_append(lines, line,
                      size > BRANCH_COMMAND_BYTES ? text_complete_size(line, BRANCH_COMMAND_BYTES)
                                                  : size);
        buffer_append_item(lines, size > BRANCH_COMMAND_BYTES ? "..." : "");
        line += size + (line[size] != '\0');
    }
    if (*line) {
        buffer_printf(lines, "%*s   and more, which 'outseal show %s' prints", width, "",
                      value_text(entry, "id"));
        buffer_append_item(lines, "");
    }
}

/* Appends a line for each fact of a run, to a list of strings. */
static void format_run(struct buffer *lines, const json_t *entry)
{
    OWNED_BUFFER variables = {0};
    describe_variables(entry, BRANCH_COMMAND_BYTES, &variables);
    if (json_array_size(json_object_get(entry, "argv")) > 0 &&
        !(is_cell(entry) && json_is_object(json_object_get(entry, "script")))) {
        buffer_printf(lines, "command: ");
        describe_command(entry, BRANCH_COMMAND_BYTES, lines);
        buffer_append_item(lines, "");
    }
    format_script(lines, entry);
    const char *session = value_text(entry, "session");
    if (session[0] && strcmp(session, value_text(entry, "id")) != 0) {
        buffer_printf(lines, "session: ");
        buffer_append_item(lines, session);
    }
    if (variables.size > 0) {
        buffer_printf(lines, "variables: ");
        buffer_append_item(lines, variables.data);
    }
    buffer_printf(lines, "grants: ");
    grant_text_grants(json_object_get(entry, "grants"), lines);
    buffer_append_item(lines, "");
    if (json_is_string(json_object_get(entry, "stdin"))) {
        buffer_printf(lines, "stdin: %.19s", value_text(entry, "stdin"));
        buffer_append_item(lines, "");
    }
}

/* Prints an entry's branches, which are the facts of a run, then each input, the source of a
 * committed image, and the parent. */
static void print_branches(struct buffer *margin, const json_t *entry)
{
    OWNED_BUFFER facts = {0};
    if (strcmp(value_text(entry, "kind"), "run") == 0)
        format_run(&facts, entry);
    if (json_object_size(json_object_get(entry, "labels")) > 0) {
        OWNED_BUFFER labels = {0};
        labels_append_text(entry, &labels);
        buffer_printf(&facts, "labels: ");
        buffer_append_item(&facts, buffer_text(&labels));
    }
    bool has_merged = json_is_string(json_object_get(entry, "merged"));
    const json_t *inputs = json_object_get(entry, "inputs");
    bool has_image = json_object_get(entry, "image_from");
    size_t count = json_array_size(inputs) + has_image + has_merged +
                   json_is_string(json_object_get(entry, "parent"));
    size_t mark = margin->size;
    for (const char *fact = NULL; (fact = buffer_next_item(&facts, fact));
         buffer_truncate(margin, mark))
        branch(margin, count == 0 && !buffer_next_item(&facts, fact), fact);
    for (size_t i = 0; i < count; i++, buffer_truncate(margin, mark)) {
        OWNED_BUFFER text = {0};
        const json_t *earlier = NULL;
        if (i < json_array_size(inputs)) {
            earlier = format_input(&text, json_array_get(inputs, i));
        } else if (has_image && i == json_array_size(inputs)) {
            buffer_printf(&text, "image committed from ");
            name_entry(&text, value_text(entry, "image_from"),
                       earlier = json_object_get(entry, "image_from_entry"));
        } else if (has_merged && i == 0) {
            buffer_printf(&text, "merged with ");
            name_entry(&text, value_text(entry, "merged"),
                       earlier = json_object_get(entry, "merged_entry"));
        } else {
            buffer_printf(&text, "started from ");
            name_entry(&text, value_text(entry, "parent"),
                       earlier = json_object_get(entry, "parent_entry"));
        }
        branch(margin, i == count - 1, buffer_text(&text));
        if (earlier)
            print_branches(margin, earlier);
    }
}

/* Any process of a session may have written a file that one of the session's entries sealed. */
static void format_match(struct buffer *text, const json_t *match)
{
    if (json_is_string(json_object_get(match, "path")))
        buffer_printf(text, "written as %s %s ", value_text(match, "path"),
                      value_text(match, "session")[0] ? "in a session, by the time of" : "by");
    else if (strcmp(value_text(match, "role"), "output") == 0)
        buffer_printf(text, "displayed by ");
    else
        buffer_printf(text, "the %s of ", value_text(match, "role"));
}

static void print_why(const char *path, const json_t *writer)
{
    OWNED_BUFFER margin = {0};
    OWNED_BUFFER text = {0};
    output_line(stdout, "%s  %s", path, value_text(writer, "digest"));
    format_match(&text, writer);
    name_entry(&text, value_text(writer, "id"), writer);
    buffer_printf(&text, ", at %.19sZ", value_text(writer, "finished"));
    branch(&margin, true, buffer_text(&text));
    print_branches(&margin, writer);

    if (json_is_string(json_object_get(writer, "name_conflict")))
        output_line(stdout, "note: %s %s other content as %s", value_text(writer, "id"),
                    value_text(writer, "session")[0] ? "sealed" : "wrote",
                    value_text(writer, "name_conflict"));
    const json_t *others = json_object_get(writer, "others");
    for (size_t i = 0; i < json_array_size(others); i++) {
        buffer_truncate(&text, 0);
        format_match(&text, json_array_get(others, i));
        output_line(stdout, "also %s%s", buffer_text(&text),
                    value_text(json_array_get(others, i), "id"));
    }
    if (value_number(writer, "others_count") > json_array_size(others))
        output_line(stdout, "and by %" PRIu64 " more",
                    value_number(writer, "others_count") - json_array_size(others));
}

static int why(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    const char *path = arguments_operand(arguments, 0);
    uint64_t depth = DEFAULT_DEPTH;
    json_auto_t *writer = NULL;
    struct why_server server = {broker->backend->history, broker->backend->prefetch_entry};
    if (arguments_number(arguments, "depth", units_parse_count, &depth, err) < 0 ||
        why_file(broker, broker->partial ? &server : NULL, path, depth, &writer, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return output_json(TAKE(writer), err);
    print_why(path, writer);
    return 0;
}

static const struct flag why_flags[] = {
    {"depth", "N", .help = "How many steps back to describe (2)"},
    FLAG_JSON,
    {0},
};

const struct command command_why = {
    .name = "why",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Find the step that wrote a file, and what it came from",
    .details =
        "The file is found by its content, so it may have been copied or renamed. Exits with 1\n"
        "if no entry wrote it. 'outseal verify ID' then checks the whole lineage.\n",
    .flags = why_flags,
    .execute = why,
    .remote = REMOTE_WORKS,
};
