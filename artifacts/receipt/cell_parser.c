#include "artifacts/receipt/cell_parser.h"

#include <string.h>
#include <sys/param.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_PART_BYTES (16 * MIB)

/* JSON takes up to six bytes for one, so the three texts and the three lists at these bounds still
 * fit in CELL_MAX_DOCUMENT_BYTES. */
enum {
    PART_START = 1, /* the byte that follows a NUL where a part begins */
    MAX_HEADER_BYTES = 256,
    MAX_REASON_BYTES = 512,
    MAX_LIST_BYTES = 128 * 1024,
    BYTES_FOR_EACH_NAME = 8,
};

static const char *const list_names[CELL_LISTS] = {"restored", "kept", "lost"};

void cell_parser_free(struct cell_parser *parser)
{
    json_decref(parser->document);
    buffer_free(&parser->outputs);
    buffer_free(&parser->part);
}

/* A text that is over `most` bytes loses its middle, since a traceback ends with its cause. */
static json_t *bounded_text(struct cell_parser *parser, struct piece text, size_t most)
{
    const char *start = text.data;
    if (text.size <= most)
        return value_from_lossy(start, text.size);
    OWNED_BUFFER ends = {0};
    size_t head = text_complete_size(start, most / 2);
    size_t tail = text_complete_size(start, text.size - most / 2);
    buffer_append(&ends, start, head);
    output_excerpt_mark_cut(&ends, tail - head);
    buffer_append(&ends, start + tail, text.size - tail);
    parser->truncated = true;
    return ends.failed ? NULL : value_from_lossy(ends.data, ends.size);
}

/* Each list has its own bound, so that many kept variables cannot hide a lost one. */
static int add_variable(struct cell_parser *parser, enum cell_list list, const char *name,
                        struct piece reason)
{
    size_t *used = &parser->list_bytes[list];
    *used += strlen(name) + BYTES_FOR_EACH_NAME +
             (list == CELL_LOST ? MIN(reason.size, MAX_REASON_BYTES) : 0);
    if (*used > MAX_LIST_BYTES) {
        parser->truncated = true;
        return 0;
    }
    json_t *item = value_from_lossy(name, strlen(name));
    if (list == CELL_LOST)
        item = json_pack("{so so}", "name", item, "reason",
                         bounded_text(parser, reason, MAX_REASON_BYTES));
    return json_array_append_new(json_object_get(parser->document, list_names[list]), item);
}

static int add_output(struct cell_parser *parser, const char *type, struct piece content,
                      struct error *err)
{
    json_t *list = json_object_get(parser->document, "outputs");
    struct object output;
    if (!cell_result_is_media_type(type) || json_array_size(list) == CELL_MAX_OUTPUTS) {
        parser->truncated = true;
        return 0;
    }
    if (object_put(parser->store, content.data, content.size, &output, err) < 0)
        return -1;
    buffer_append(&parser->outputs, &output, sizeof output);
    return json_array_append_new(list, json_pack("{ss}", "mime", type)) < 0 ? error_memory(err) : 0;
}

/* Returns -1 only if memory runs out. A part of an unknown kind is ignored. */
static int add_text_part(struct cell_parser *parser, const char *kind, const char *argument,
                         struct piece payload)
{
    json_t *document = parser->document;
    json_t *exception = json_object_get(document, "exception");
    if (strcmp(kind, "text") == 0)
        return json_object_set_new(document, kind,
                                   bounded_text(parser, payload, CELL_MAX_TEXT_BYTES));
    if (strcmp(kind, "exception") == 0)
        return json_object_set_new(
            document, kind,
            json_pack("{so so ss}", "name", value_from_lossy(argument, strlen(argument)), "message",
                      bounded_text(parser, payload, CELL_MAX_TEXT_BYTES), "traceback", ""));
    if (strcmp(kind, "traceback") == 0 && json_is_object(exception))
        return json_object_set_new(exception, kind,
                                   bounded_text(parser, payload, CELL_MAX_TEXT_BYTES));
    for (enum cell_list list = 0; list < CELL_LISTS; list++)
        if (strcmp(kind, list_names[list]) == 0)
            return add_variable(parser, list, argument, payload);
    return 0;
}

static int end_part(struct cell_parser *parser, struct error *err)
{
    struct buffer *part = &parser->part;
    if (!parser->document && !(parser->document = cell_result_empty()))
        return error_memory(err);
    if (buffer_check(part, err) < 0)
        return -1;
    if (!parser->in_part)
        return 0;
    size_t header_size = strcspn(buffer_text(part), "\n");
    if (parser->part_is_cut || buffer_text(part)[header_size] != '\n' ||
        header_size > MAX_HEADER_BYTES) {
        parser->truncated = true;
        return 0;
    }
    part->data[header_size] = '\0';
    char *argument = part->data;
    const char *kind = strsep(&argument, " ");
    struct piece payload = {part->data + header_size + 1, part->size - header_size - 1};
    parser->truncated |= strcmp(kind, "truncated") == 0;
    if (strcmp(kind, "output") == 0)
        return add_output(parser, argument ?: "", payload, err);
    return add_text_part(parser, kind, argument ?: "", payload) < 0 ? error_memory(err) : 0;
}

static void append_to_part(struct cell_parser *parser, const char *data, size_t size)
{
    size_t room = MAX_PART_BYTES - parser->part.size;
    if (!parser->in_part)
        return;
    parser->part_is_cut |= size > room;
    buffer_append(&parser->part, data, MIN(size, room));
}

/* Reads the byte that follows a NUL. A second NUL stands for one NUL of the payload. */
static int read_escaped(struct cell_parser *parser, char byte, struct error *err)
{
    parser->after_nul = false;
    if (byte == '\0') {
        append_to_part(parser, "", 1);
        return 0;
    }
    if (end_part(parser, err) < 0)
        return -1;
    buffer_truncate(&parser->part, 0);
    parser->part_is_cut = false;
    parser->in_part = byte == PART_START;
    return 0;
}

static int parse(void *context, const void *data, size_t size, struct error *err)
{
    struct cell_parser *parser = context;
    const char *end = (const char *)data + size;
    for (const char *at = data; at < end;) {
        if (parser->after_gap) {
            /* NULs come in pairs, so their meaning is known again only after another byte. */
            parser->after_gap = *at++ == '\0';
        } else if (parser->after_nul) {
            if (read_escaped(parser, *at++, err) < 0)
                return -1;
        } else {
            size_t plain = strnlen(at, (size_t)(end - at));
            append_to_part(parser, at, plain);
            parser->after_nul = at + plain < end;
            at += plain + parser->after_nul;
        }
    }
    return 0;
}

struct sink cell_parser_sink(struct cell_parser *parser)
{
    return (struct sink){parse, parser};
}

void cell_parser_skip_gap(struct cell_parser *parser)
{
    parser->in_part = parser->after_nul = false;
    parser->after_gap = parser->truncated = true;
}

int cell_parser_finish(struct cell_parser *parser, struct digest *result, struct error *err)
{
    if (end_part(parser, err) < 0 || buffer_check(&parser->outputs, err) < 0)
        return -1;
    value_set(&parser->document, "truncated", json_boolean(parser->truncated));
    return cell_result_save(parser->store, parser->document, &parser->outputs, result, err);
}
