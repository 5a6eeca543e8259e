#include "artifacts/receipt/json_values.h"

#include <string.h>

#include "artifacts/store/object.h"
#include "base/text.h"
#include "base/units.h"

enum {
    MAX_INLINE_LIST = 64 * 1024,
    MAX_STORED_LIST = 64 * 1024 * 1024,
};

json_t *value_from_bytes(const char *text)
{
    size_t size = strlen(text);
    if (text_is_utf8(text, size))
        return json_string(text);
    return json_pack("{so}", "base64", value_from_base64(text, size));
}

json_t *value_from_items(const struct buffer *strings)
{
    json_t *list = strings->failed ? NULL : json_array();
    for (const char *item = NULL; (item = buffer_next_item(strings, item));)
        value_push(&list, value_from_bytes(item));
    return list;
}

bool value_to_bytes(const json_t *value, struct buffer *to)
{
    if (json_is_string(value)) {
        buffer_append(to, json_string_value(value), json_string_length(value));
        return !to->failed;
    }
    const char *encoded = json_string_value(json_object_get(value, "base64"));
    size_t before = to->size;
    return encoded && base64_decode(encoded, to) && strlen(to->data + before) == to->size - before;
}

json_t *value_from_lossy(const char *data, size_t size)
{
    OWNED_BUFFER text = {0};
    text_append_lossy(&text, data, size);
    return text.failed ? NULL : json_stringn(buffer_text(&text), text.size);
}

json_t *value_or_null(const char *text)
{
    return text[0] ? value_from_lossy(text, strlen(text)) : json_null();
}

json_t *value_from_base64(const void *data, size_t size)
{
    OWNED_BUFFER text = {0};
    base64_append(&text, data, size);
    return text.failed ? NULL : json_string(text.data);
}

uint64_t value_number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

json_t *value_from_digest(const struct digest *digest)
{
    return json_pack("{ss}", "sha256", digest_hex(digest).text);
}

bool value_to_digest(const json_t *value, struct digest *digest)
{
    const char *hex = json_string_value(json_object_get(value, "sha256"));
    return hex && digest_parse(hex, digest);
}

void value_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) < 0)
        json_decref(TAKE(*array));
}

void value_set(json_t **object, const char *key, json_t *item)
{
    if (json_object_set_new(*object, key, item) < 0)
        json_decref(TAKE(*object));
}

int value_spill(struct store *store, json_t **list, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (value_dump(*list, JSON_COMPACT, &text, err) < 0)
        return -1;
    if (text.size <= MAX_INLINE_LIST)
        return 0;
    struct object object;
    if (text.size > MAX_STORED_LIST)
        return error_set(err, ERROR_INVALID, "a list would be over the limit of %s",
                         units_size(MAX_STORED_LIST).text);
    if (object_put(store, text.data, text.size, &object, err) < 0)
        return -1;
    json_decref(*list);
    *list = value_from_digest(&object.digest);
    return *list ? 0 : error_memory(err);
}

int value_unspill(struct store *store, json_t *list, json_t **array, struct error *err)
{
    struct digest digest;
    if (!value_to_digest(list, &digest)) {
        if (list && !json_is_array(list))
            return error_set(err, ERROR_DAMAGED, "a list is malformed");
        *array = list ? json_incref(list) : json_array();
        return *array ? 0 : error_memory(err);
    }
    OWNED_BUFFER text = {0};
    if (object_load(store, &digest, MAX_STORED_LIST, &text, err) < 0)
        return -1;
    if (value_parse(buffer_text(&text), text.size, JSON_REJECT_DUPLICATES, array, NULL, err) < 0)
        return -1;
    return json_is_array(*array) ? 0 : error_set(err, ERROR_DAMAGED, "a stored list is malformed");
}

static _Thread_local bool parsing;
static _Thread_local bool out_of_memory;

/* Once one allocation of a parse has failed, all its later ones fail too. Otherwise jansson would
 * read past the end of a string whose closing quote it had dropped. */
static void *allocate(size_t size)
{
    void *memory = parsing && out_of_memory ? NULL : malloc(size);
    if (!memory) {
        out_of_memory = true;
        error_note_out_of_memory();
    }
    return memory;
}

static void __attribute__((constructor)) watch_allocations(void)
{
    json_set_alloc_funcs(allocate, free);
}

int value_parse(const char *text, size_t size, size_t flags, json_t **value, json_error_t *problem,
                struct error *err)
{
    out_of_memory = false;
    parsing = true;
    *value = json_loadb(text, size, flags, problem);
    parsing = false;
    if (!out_of_memory)
        return 0;
    json_decref(TAKE(*value));
    return error_memory(err);
}

static int append_piece(const char *data, size_t size, void *buffer)
{
    buffer_append(buffer, data, size);
    return 0;
}

int value_dump(const json_t *value, size_t flags, struct buffer *to, struct error *err)
{
    if (!value || json_dump_callback(value, append_piece, to, flags) < 0)
        return error_memory(err);
    return buffer_check(to, err);
}
