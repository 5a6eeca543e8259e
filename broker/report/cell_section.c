#include "broker/report/cell_section.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "artifacts/receipt/cell_result.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/report/html.h"
#include "broker/view/media_type.h"

#define SVG "image/svg+xml"

enum {
    MAX_OUTPUTS = 20,
    BLOCK_BYTES = 16 * 1024,
    MAX_TEXT_OUTPUT_BYTES = 1024 * 1024,
    NAMES_BYTES = 2 * 1024,
};

struct cell_section {
    struct store *store;
    const struct entry *entry;
    struct page_budget *budget;
    struct buffer *page;
};

/* A text that is over `most` bytes loses its middle. */
static void add_text(const struct cell_section *section, const char *class,
                     const struct buffer *text, size_t most)
{
    OWNED_BUFFER shown = {0};
    const char *start = buffer_text(text);
    size_t head = text->size > most ? text_complete_size(start, most / 2) : text->size;
    buffer_append(&shown, start, head);
    if (head < text->size) {
        size_t tail = text_complete_size(start, text->size - most / 2);
        output_excerpt_mark_cut(&shown, tail - head);
        buffer_append(&shown, start + tail, text->size - tail);
    }
    section->page->failed |= text->failed || shown.failed;
    page_budget_add_block(section->budget, section->entry->self.id, class, &shown, section->page);
}

static void append_string(struct buffer *to, const json_t *string)
{
    buffer_append(to, json_string_value(string), json_string_length(string));
}

/* A table comes with its plain text, which reads better than the source of its HTML. */
static bool is_readable_text(const char *type)
{
    return strcmp(type, "application/json") == 0 ||
           (strncmp(type, "text/", strlen("text/")) == 0 && strcmp(type, "text/html") != 0);
}

/* Returns 1 if the output was shown, and 0 if the page cannot show it. */
static int show_output(const struct cell_section *section, size_t index, const char *type,
                       struct error *err)
{
    OWNED_BUFFER content = {0};
    struct object output;
    if (cell_result_find_output(section->store, &section->entry->cell.digest, index, &output, err) <
        0)
        return -1;
    bool is_text = is_readable_text(type) && output.size <= MAX_TEXT_OUTPUT_BYTES &&
                   MIN(output.size, BLOCK_BYTES) <= section->budget->text;
    bool is_image = strncmp(type, "image/", strlen("image/")) == 0 && output.size > 0 &&
                    page_budget_fits_image(section->budget, output.size);
    if (!is_text && !is_image)
        return 0;
    if (object_load(section->store, &output.digest, output.size, &content, err) < 0)
        return -1;
    if (is_text) {
        add_text(section, "result", &content, BLOCK_BYTES);
        return 1;
    }
    const char *actual = strcmp(type, SVG) == 0 ? SVG : media_image_type(&content);
    char name[32];
    snprintf(name, sizeof name, "output %zu", index);
    if (actual)
        page_budget_add_image(section->budget, name, actual, &content, section->page);
    return actual != NULL;
}

static int add_outputs(const struct cell_section *section, const json_t *outputs, struct error *err)
{
    size_t count = json_array_size(outputs);
    const char *id = section->entry->self.id;
    size_t shown = 0;
    if (count > 0)
        html_add(section->page, "<h3>Displayed</h3>");
    for (; shown < count && shown < MAX_OUTPUTS && section->budget->text > 0; shown++) {
        const json_t *output = json_array_get(outputs, shown);
        size_t before = section->page->size;
        int fits = show_output(section, shown, value_text(output, "mime"), err);
        if (fits < 0)
            return -1;
        if (fits)
            continue;
        html_add(section->page,
                 "<p class=\"note\">%s of %s is not shown. "
                 "<code>outseal cat %s --output %d</code> prints it.</p>",
                 units_size(value_number(output, "size")).text, value_text(output, "mime"), id,
                 (int)shown);
        section->budget->text -= MIN(section->page->size - before, section->budget->text);
    }
    if (shown < count)
        html_add(section->page,
                 "<p class=\"note\">Further outputs: %d. <code>outseal show --json %s</code> lists "
                 "them.</p>",
                 (int)(count - shown), id);
    return 0;
}

static void add_value(const struct cell_section *section, const json_t *value)
{
    OWNED_BUFFER text = {0};
    if (!json_is_string(value))
        return;
    append_string(&text, value);
    html_add(section->page, "<h3>Value</h3>");
    add_text(section, "result", &text, BLOCK_BYTES);
}

/* The traceback is in stderr, which the page has already shown. */
static void add_exception(const struct cell_section *section, const json_t *exception)
{
    OWNED_BUFFER text = {0};
    const json_t *message = json_object_get(exception, "message");
    if (!json_is_object(exception))
        return;
    append_string(&text, json_object_get(exception, "name"));
    buffer_printf(&text, "%s", json_string_length(message) > 0 ? ": " : "");
    append_string(&text, message);
    html_add(section->page, "<h3>Exception</h3>");
    add_text(section, "exception", &text, BLOCK_BYTES);
}

static void add_kept(const struct cell_section *section, const json_t *kept)
{
    OWNED_BUFFER text = {0};
    if (json_array_size(kept) == 0)
        return;
    for (size_t i = 0; i < json_array_size(kept); i++) {
        buffer_printf(&text, "%s", i > 0 ? ", " : "");
        append_string(&text, json_array_get(kept, i));
    }
    html_add(section->page, "<h3>Kept variables</h3>");
    add_text(section, "log", &text, NAMES_BYTES);
}

static void add_lost(const struct cell_section *section, const json_t *lost)
{
    OWNED_BUFFER text = {0};
    if (json_array_size(lost) == 0)
        return;
    for (size_t i = 0; i < json_array_size(lost); i++)
        buffer_printf(&text, "%s: %s\n", value_text(json_array_get(lost, i), "name"),
                      value_text(json_array_get(lost, i), "reason"));
    html_add(section->page, "<h3>Lost variables</h3>");
    add_text(section, "log", &text, BLOCK_BYTES);
}

int cell_section_add(struct store *store, const struct entry *entry, struct page_budget *budget,
                     struct buffer *page, struct error *err)
{
    struct cell_section section = {.store = store, .entry = entry, .budget = budget, .page = page};
    json_auto_t *cell = NULL;
    bool truncated;
    if (cell_result_load(store, &entry->cell.digest, &cell, &truncated, err) < 0 ||
        add_outputs(&section, json_object_get(cell, "outputs"), err) < 0)
        return -1;
    add_value(&section, json_object_get(cell, "text"));
    add_exception(&section, json_object_get(cell, "exception"));
    add_lost(&section, json_object_get(cell, "lost"));
    add_kept(&section, json_object_get(cell, "kept"));
    if (truncated)
        html_add(page, "<p class=\"note\">Some of the result was too large or malformed, and was "
                       "not stored.</p>");
    return 0;
}
