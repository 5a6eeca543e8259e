/* Implements the MCP tool run_cell. Its answer is that of any run, with the cell's value, its
 * pictures and links to its other outputs. The names that were kept are left out, since the model
 * knows them. */
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/cell_result.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "broker/mcp/model_steps.h"
#include "broker/mcp/tool_paths.h"
#include "broker/mcp/tool_result.h"
#include "broker/view/describe_cell.h"

enum {
    MAX_LINKS = 10,
    /* If stderr has this much of the end of the traceback, the model has seen the traceback. */
    TRACEBACK_END_BYTES = 200,
};

/* Returns the string as a stream of output is shown: without its middle if it is long. */
static json_t *shorten(const json_t *string)
{
    const char *data = json_string_value(string) ?: "";
    size_t size = json_string_length(string);
    size_t half = TOOL_STREAM_BYTES / 2;
    OWNED_BUFFER text = {0};
    buffer_append(&text, data, size > TOOL_STREAM_BYTES ? half : size);
    if (size > TOOL_STREAM_BYTES) {
        output_excerpt_mark_cut(&text, size - TOOL_STREAM_BYTES);
        buffer_append(&text, data + size - half, half);
    }
    return tool_run_show_output(&text);
}

/* The runner also prints the traceback, unless the code has closed or replaced its stderr. */
static void add_exception(struct tool_use *use, const json_t *exception)
{
    json_auto_t *traceback = shorten(json_object_get(exception, "traceback"));
    const char *text = json_string_value(traceback) ?: "";
    size_t size = strlen(text);
    if (!strstr(value_text(use->answer, "stderr"),
                text + (size > TRACEBACK_END_BYTES ? size - TRACEBACK_END_BYTES : 0)))
        value_set(&use->answer, "exception", TAKE(traceback));
}

static void tell_lost(struct tool_use *use, const json_t *lost)
{
    OWNED_FEW_PATHS few = {0};
    for (size_t i = 0; i < json_array_size(lost); i++) {
        OWNED_BUFFER item = {0};
        const json_t *variable = json_array_get(lost, i);
        buffer_printf(&item, "%s (%s)", value_text(variable, "name"),
                      value_text(variable, "reason"));
        few_paths_add(&few, buffer_text(&item), item.size);
    }
    few_paths_tell(&few, "These variables were lost", use);
}

static bool is_picture_type(const char *type)
{
    return strncmp(type, "image/", strlen("image/")) == 0 && strcmp(type, "image/svg+xml") != 0;
}

static int add_outputs(struct tool_use *use, const struct entry *entry, const json_t *outputs,
                       struct error *err)
{
    size_t count = json_array_size(outputs);
    size_t unshown = 0;
    for (size_t i = 0; i < count; i++) {
        const char *type = value_text(json_array_get(outputs, i), "mime");
        struct object output;
        char name[32];
        snprintf(name, sizeof name, "outputs/%zu", i);
        bool is_offered = is_picture_type(type) && tool_result_takes_pictures(use);
        if (cell_result_find_output(use->broker->store, &entry->cell.digest, i, &output, err) < 0 ||
            (is_offered && tool_result_add_picture(use, name, &output, err) < 0))
            return -1;
        unshown += is_picture_type(type) && !is_offered;
        if (i < MAX_LINKS)
            tool_use_add_output_link(use, entry->self.id, name, type, output.size);
    }
    if (unshown > 0)
        buffer_printf(&use->note, "%zu more pictures are not shown; show fewer at once. ", unshown);
    return 0;
}

int tool_cell_add_result(struct tool_use *use, const struct entry *entry, struct error *err)
{
    json_auto_t *cell = NULL;
    bool truncated = false;
    if (describe_cell(use->broker, entry, &cell, &truncated, err) < 0)
        return -1;
    if (json_is_string(json_object_get(cell, "text")))
        value_set(&use->answer, "value", shorten(json_object_get(cell, "text")));
    add_exception(use, json_object_get(cell, "exception"));
    tell_lost(use, json_object_get(cell, "lost"));
    if (strcmp(entry->outcome.status, "exited") != 0 &&
        !model_steps_changed_files(use->broker, entry))
        buffer_printf(&use->note, "The variables are as they were before this cell. ");
    if (truncated)
        buffer_printf(&use->note, "The cell showed too much, so some of it was left out. ");
    return add_outputs(use, entry, json_object_get(cell, "outputs"), err);
}

int tool_run_cell(struct tool_use *use, struct error *err)
{
    return tool_run_execute(use, json_pack("{ss}", "cell", value_text(use->arguments, "code")),
                            err);
}
