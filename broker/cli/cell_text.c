#include "broker/cli/cell_text.h"

#include <string.h>

#include "artifacts/receipt/cell_result.h"
#include "artifacts/receipt/json_values.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_CODE_BYTES (4 * MIB)

enum {
    MAX_NOTES = 10, /* for the outputs, and again for the lost variables */
};

static int read_stdin(const struct run_request *request, struct buffer *code, struct error *err)
{
    struct sink sink = sink_to_buffer(code);
    if (request->stdin_fd >= 0)
        return error_set(err, ERROR_INVALID,
                         "the code takes all of stdin; leave out --stdin, and give data with -i");
    if (io_drain(STDIN_FILENO, MAX_CODE_BYTES, &sink, err) == 0)
        return 0;
    return err->code == EFBIG ? error_advise(err, "give data as an input, with -i") : -1;
}

int cell_text_read(struct run_request *request, struct buffer *code, struct error *err)
{
    if (!request->cell)
        return 0;
    if (strcmp(request->cell, "-") != 0)
        buffer_append(code, request->cell, strlen(request->cell));
    else if (read_stdin(request, code, err) < 0)
        return error_wrap(err, "--cell -");
    if (buffer_check(code, err) < 0 || text_require_utf8(code, err) < 0)
        return error_wrap(err, "--cell");
    request->cell = buffer_text(code);
    return 0;
}

int cell_text_write_value(const json_t *cell, bool mid_line, const struct sink *to,
                          struct error *err)
{
    const json_t *text = json_object_get(cell, "text");
    if (!json_is_string(text))
        return 0;
    if ((mid_line && sink_write(to, "\n", 1, err) < 0) ||
        sink_write(to, json_string_value(text), json_string_length(text), err) < 0)
        return -1;
    return sink_write(to, "\n", 1, err);
}

void cell_text_list_notes(const struct entry *entry, const json_t *cell, bool truncated,
                          struct buffer *notes)
{
    const json_t *outputs = json_object_get(cell, "outputs");
    const json_t *lost = json_object_get(cell, "lost");
    for (size_t i = 0; i < json_array_size(outputs) && i < MAX_NOTES; i++) {
        const json_t *output = json_array_get(outputs, i);
        buffer_printf(notes, "displayed %s of %s, which 'outseal cat %s --output %zu' prints%c",
                      units_size(value_number(output, "size")).text, value_text(output, "mime"),
                      entry->self.id, i, '\0');
    }
    if (json_array_size(outputs) > MAX_NOTES)
        buffer_printf(notes, "displayed %zu more, which 'outseal show --json' lists%c",
                      json_array_size(outputs) - MAX_NOTES, '\0');
    for (size_t i = 0; i < json_array_size(lost) && i < MAX_NOTES; i++)
        buffer_printf(notes, "could not keep %s: %s%c", value_text(json_array_get(lost, i), "name"),
                      value_text(json_array_get(lost, i), "reason"), '\0');
    if (json_array_size(lost) > MAX_NOTES)
        buffer_printf(notes, "could not keep %zu more, which 'outseal show --json' lists%c",
                      json_array_size(lost) - MAX_NOTES, '\0');
    if (truncated)
        buffer_append_item(
            notes, "some of the cell's result was too large or malformed, and was left out");
}

const char *cell_text_explain_absence(const json_t *description)
{
    const json_t *cell = json_object_get(description, "cell");
    const json_t *omitted = json_object_get(description, "omitted");
    json_auto_t *empty = cell_result_empty();
    if (!json_is_true(json_object_get(json_object_get(description, "truncated"), "cell")) ||
        !json_equal(cell, empty))
        return NULL;
    if (json_is_true(json_object_get(description, "pruned")))
        return "its result was pruned";
    for (size_t i = 0; i < json_array_size(omitted); i++)
        if (strcmp(json_string_value(json_array_get(omitted, i)) ?: "", "logs") == 0)
            return "a bundle left out its result; 'outseal export --with logs' includes it";
    return NULL;
}
