#include "artifacts/receipt/cell_result.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"

#define DOCUMENT_NAME "result.json"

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

bool cell_result_is_media_type(const char *text)
{
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789/.+-_");
    const char *slash = strchr(text, '/');
    return !text[size] && isalpha((uint8_t)text[0]) && slash && slash[1] && !strchr(slash + 1, '/');
}

static void add_file(struct buffer *node, const char *name, const struct object *content)
{
    tree_add(node, &(struct tree_entry){.name = name,
                                        .type = NODE_FILE,
                                        .mode = 0644,
                                        .digest = content->digest,
                                        .size = content->size});
}

int cell_result_save(struct store *store, const json_t *document, const struct buffer *outputs,
                     struct digest *result, struct error *err)
{
    OWNED_BUFFER text = {0};
    OWNED_BUFFER node = {0};
    struct object stored;
    if (value_dump(document, JSON_COMPACT, &text, err) < 0 ||
        object_put(store, text.data, text.size, &stored, err) < 0)
        return -1;
    tree_start(&node);
    uint64_t index = 0;
    BUFFER_EACH (const struct object, output, outputs)
        add_file(&node, output_name(index++).text, output);
    add_file(&node, DOCUMENT_NAME, &stored);
    return tree_save(store, &node, result, err);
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
    size_t size;
    if (json_unpack(document, "{so so so so so so sb !}", "text", &value, "outputs", &outputs,
                    "exception", &exception, "restored", &restored, "kept", &kept, "lost", &lost,
                    "truncated", &(int){0}) < 0 ||
        !json_is_array(outputs) || json_array_size(outputs) > CELL_MAX_OUTPUTS ||
        folder->count != json_array_size(outputs) + 1)
        return false;
    for (size_t i = 0; i < json_array_size(outputs); i++)
        if (json_unpack(json_array_get(outputs, i), "{ss% !}", "mime", &text, &size) < 0 ||
            strlen(text) != size || !cell_result_is_media_type(text) ||
            !find_file(folder, output_name(i).text))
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
    if ((file && object_load(store, &file->digest, CELL_MAX_DOCUMENT_BYTES, &text, err) < 0) ||
        value_parse(buffer_text(&text), text.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES,
                    &document, NULL, err) < 0)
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

int cell_result_is_whole(struct store *store, const struct digest *result, struct error *err)
{
    OWNED_TREE folder = {0};
    if (tree_load(store, result, &folder, err) < 0)
        return content_was_missing(err) ? 0 : -1;
    int exists = 1;
    for (size_t i = 0; exists > 0 && i < folder.count; i++)
        exists = object_exists(store, &folder.entries[i].digest, err);
    return exists;
}
