#include "artifacts/receipt/cell_result.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "base/text.h"
#include "base/units.h"

#define DOCUMENT_NAME "result.json"
#define MAX_PART_BYTES (16 * MIB)
/* JSON takes up to six bytes for one, so this leaves room for every text and list at its bound. */
#define MAX_DOCUMENT_BYTES (4 * MIB)

enum {
    PART_START = 1, /* the byte that follows a NUL where a part begins */
    MAX_NAME_BYTES = 256,
    MAX_REASON_BYTES = 512,
    MAX_LIST_BYTES = 256 * 1024,
    BYTES_FOR_EACH_NAME = 8,
};

struct output_name {
    char text[32];
};

/* The names sort by their index, and all of them sort before DOCUMENT_NAME. */
static struct output_name output_name(uint64_t index)
{
    struct output_name name;
    snprintf(name.text, sizeof name.text, "output-%03" PRIu64, index);
    return name;
}

json_t *cell_result_empty(void)
{
    return json_pack("{sn s[] sn s[] s[] s[]}", "text", "outputs", "exception", "restored", "kept",
                     "lost");
}

static bool is_media_type(const char *text)
{
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789/.+-_");
    const char *slash = strchr(text, '/');
    return !text[size] && isalpha((uint8_t)text[0]) && slash && slash[1] && !strchr(slash + 1, '/');
}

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

/* Takes ownership of `item`, and drops it if the lists of variables are full. */
static int add_variable(struct cell_parser *parser, const char *list, json_t *item, size_t size)
{
    json_auto_t *owned = item;
    parser->list_bytes += size + BYTES_FOR_EACH_NAME;
    parser->truncated |= parser->list_bytes > MAX_LIST_BYTES;
    return parser->list_bytes > MAX_LIST_BYTES
               ? 0
               : json_array_append(json_object_get(parser->document, list), item);
}

static int add_output(struct cell_parser *parser, const char *type, struct piece content,
                      struct error *err)
{
    json_t *list = json_object_get(parser->document, "outputs");
    struct object output;
    if (parser->part_is_cut || json_array_size(list) == CELL_MAX_OUTPUTS) {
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
    size_t size = strlen(argument);
    if (strcmp(kind, "text") == 0)
        return json_object_set_new(document, kind,
                                   bounded_text(parser, payload, CELL_MAX_TEXT_BYTES));
    if (strcmp(kind, "exception") == 0)
        return json_object_set_new(
            document, kind,
            json_pack("{so so ss}", "name", value_from_lossy(argument, size), "message",
                      bounded_text(parser, payload, CELL_MAX_TEXT_BYTES), "traceback", ""));
    if (strcmp(kind, "traceback") == 0 && json_is_object(exception))
        return json_object_set_new(exception, kind,
                                   bounded_text(parser, payload, CELL_MAX_TEXT_BYTES));
    if (strcmp(kind, "restored") == 0 || strcmp(kind, "kept") == 0)
        return add_variable(parser, kind, value_from_lossy(argument, size), size);
    if (strcmp(kind, "lost") == 0)
        return add_variable(parser, kind,
                            json_pack("{so so}", "name", value_from_lossy(argument, size), "reason",
                                      bounded_text(parser, payload, MAX_REASON_BYTES)),
                            size + MIN(payload.size, MAX_REASON_BYTES));
    return 0;
}

static int end_part(struct cell_parser *parser, struct error *err)
{
    struct buffer *part = &parser->part;
    if (!parser->document && !(parser->document = cell_result_empty()))
        return error_memory(err);
    if (buffer_check(part, err) < 0)
        return -1;
    size_t header_size = strcspn(buffer_text(part), "\n");
    if (!parser->in_part || buffer_text(part)[header_size] != '\n' || header_size > MAX_NAME_BYTES)
        return 0;
    part->data[header_size] = '\0';
    char *argument = part->data;
    const char *kind = strsep(&argument, " ");
    struct piece payload = {part->data + header_size + 1, part->size - header_size - 1};
    if (strcmp(kind, "output") == 0)
        return is_media_type(argument ?: "") ? add_output(parser, argument, payload, err) : 0;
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

static void add_file(struct buffer *node, const char *name, const struct object *content)
{
    tree_add(node, &(struct tree_entry){.name = name,
                                        .type = NODE_FILE,
                                        .mode = 0644,
                                        .digest = content->digest,
                                        .size = content->size});
}

int cell_parser_finish(struct cell_parser *parser, struct digest *result, struct error *err)
{
    OWNED_BUFFER text = {0};
    OWNED_BUFFER node = {0};
    struct object document;
    if (end_part(parser, err) < 0 || buffer_check(&parser->outputs, err) < 0)
        return -1;
    value_set(&parser->document, "truncated", json_boolean(parser->truncated));
    if (value_dump(parser->document, JSON_COMPACT, &text, err) < 0 ||
        object_put(parser->store, text.data, text.size, &document, err) < 0)
        return -1;
    tree_start(&node);
    uint64_t index = 0;
    BUFFER_EACH (const struct object, output, &parser->outputs)
        add_file(&node, output_name(index++).text, output);
    add_file(&node, DOCUMENT_NAME, &document);
    return tree_save(parser->store, &node, result, err);
}

static bool is_list_of_names(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static bool is_list_of_lost(json_t *list)
{
    const char *text;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_unpack(json_array_get(list, i), "{ss ss !}", "name", &text, "reason", &text) < 0)
            return false;
    return json_is_array(list);
}

static const struct tree_entry *find_file(const struct tree *folder, const char *name)
{
    const struct tree_entry *file = tree_find(folder, name);
    return file && file->type == NODE_FILE ? file : NULL;
}

/* Returns whether the document has the shape that the parser gives it. */
static bool is_well_formed(json_t *document, const struct tree *folder)
{
    json_t *value, *outputs, *exception, *restored, *kept, *lost;
    const char *text;
    if (json_unpack(document, "{so so so so so so sb !}", "text", &value, "outputs", &outputs,
                    "exception", &exception, "restored", &restored, "kept", &kept, "lost", &lost,
                    "truncated", &(int){0}) < 0 ||
        !json_is_array(outputs) || json_array_size(outputs) > CELL_MAX_OUTPUTS)
        return false;
    for (size_t i = 0; i < json_array_size(outputs); i++)
        if (json_unpack(json_array_get(outputs, i), "{ss !}", "mime", &text) < 0 ||
            !is_media_type(text) || !find_file(folder, output_name(i).text))
            return false;
    return (json_is_null(value) || json_is_string(value)) &&
           (json_is_null(exception) || json_unpack(exception, "{ss ss ss !}", "name", &text,
                                                   "message", &text, "traceback", &text) == 0) &&
           is_list_of_names(restored) && is_list_of_names(kept) && is_list_of_lost(lost);
}

int cell_result_load(struct store *store, const struct digest *result, json_t **cell,
                     bool *truncated, struct error *err)
{
    OWNED_TREE folder = {0};
    OWNED_BUFFER text = {0};
    json_auto_t *document = NULL;
    if (tree_load(store, result, &folder, err) < 0)
        return -1;
    const struct tree_entry *file = find_file(&folder, DOCUMENT_NAME);
    if ((file && object_load(store, &file->digest, MAX_DOCUMENT_BYTES, &text, err) < 0) ||
        value_parse(buffer_text(&text), text.size, JSON_ALLOW_NUL, &document, NULL, err) < 0)
        return -1;
    if (!document || !is_well_formed(document, &folder))
        return error_set(err, ERROR_DAMAGED, "it is malformed");
    const json_t *outputs = json_object_get(document, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        file = find_file(&folder, output_name(i).text);
        if (json_object_update_new(json_array_get(outputs, i),
                                   json_pack("{ss sI}", "digest", digest_name(&file->digest).text,
                                             "size", (json_int_t)file->size)) < 0)
            return error_memory(err);
    }
    *truncated = json_is_true(json_object_get(document, "truncated"));
    json_object_del(document, "truncated");
    *cell = TAKE(document);
    return 0;
}

int cell_result_find_output(struct store *store, const struct digest *result, uint64_t index,
                            struct object *output, struct error *err)
{
    OWNED_TREE folder = {0};
    if (tree_load(store, result, &folder, err) < 0)
        return -1;
    const struct tree_entry *file = find_file(&folder, output_name(index).text);
    if (!file)
        return error_set(err, ERROR_NOT_FOUND,
                         "the cell has no output %" PRIu64 "; it has %zu, which count from 0",
                         index, folder.count - (folder.count > 0));
    *output = (struct object){file->digest, file->size};
    return 0;
}
