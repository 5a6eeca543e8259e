#include "broker/core/json_validate.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"

int json_validate_wrong_type(const char *wanted, struct error *err)
{
    return error_set(err, ERROR_INVALID, "it must be %s", wanted);
}

int json_validate_unknown_key(const char *key, const struct buffer *choices, struct error *err)
{
    return error_set(err, ERROR_INVALID, "there is no key '%s'; choose from %s", key,
                     buffer_text(choices));
}

int json_validate_check_value(const json_t *value, const struct json_field *field,
                              struct error *err)
{
    const char *text = json_string_value(value);
    if (text && field->check_text && strlen(text) != json_string_length(value))
        return json_validate_wrong_type("a string with no NUL in it", err);
    if (text && field->takes_any && strcmp(text, "*") == 0)
        return 0;
    if (text && field->check_text)
        return field->check_text(text, err);
    if (field->fields && json_validate_check(value, field->fields, err) < 0)
        return -1;
    if (field->check)
        return field->check(value, err);
    return field->fields ? 0 : json_validate_wrong_type("a string, in double quotes", err);
}

static int check_field(const json_t *value, const struct json_field *field, struct error *err)
{
    if (!field->list)
        return json_validate_check_value(value, field, err);
    if (!json_is_array(value))
        return json_validate_wrong_type("a list, in square brackets", err);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_validate_check_value(json_array_get(value, i), field, err) < 0)
            return error_wrap(err, "item %zu", i + 1);
    return 0;
}

int json_validate_check(const json_t *value, const struct json_field *fields, struct error *err)
{
    if (!json_is_object(value))
        return json_validate_wrong_type("an object, in braces", err);
    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        OWNED_BUFFER choices = {0};
        const struct json_field *field = fields;
        for (; field->key && strcmp(field->key, key) != 0; field++)
            buffer_printf(&choices, "%s%s", field == fields ? "" : ", ", field->key);
        if (!field->key)
            return json_validate_unknown_key(key, &choices, err);
        if (check_field(member, field, err) < 0)
            return error_wrap(err, "%s", key);
    }
    for (const struct json_field *field = fields; field->key; field++)
        if (field->required && !json_object_get(value, field->key))
            return error_set(err, ERROR_INVALID, "it lacks the key '%s'; add it", field->key);
    return 0;
}

int json_validate_check_boolean(const json_t *value, struct error *err)
{
    return json_is_boolean(value) ? 0
                                  : json_validate_wrong_type("true or false, without quotes", err);
}

int json_validate_check_any_text(const char *text, struct error *err)
{
    return 0;
}

/* Counts levels and values before parsing, because jansson needs thirty times the size of a list of
 * zeros, and allows 2,048 levels. */
static int check_limits(const char *text, size_t size, struct error *err)
{
    size_t values = 0;
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else if (text[i] == '[' || text[i] == '{')
            depth++, values++;
        else if (text[i] == ']' || text[i] == '}')
            depth -= depth > 0;
        else
            values += text[i] == ',';
        if (depth > JSON_VALIDATE_MAX_DEPTH)
            return error_set(err, ERROR_INVALID, "the JSON is nested more than %d levels deep",
                             JSON_VALIDATE_MAX_DEPTH);
        if (values > JSON_VALIDATE_MAX_VALUES)
            return error_set(err, ERROR_INVALID, "the JSON has more than %d values",
                             JSON_VALIDATE_MAX_VALUES);
    }
    return 0;
}

uint64_t json_validate_parse_memory(uint64_t size)
{
    enum {
        /* These are the text, jansson's two scratch copies, jansson's string, and the reader's
         * copy. */
        COPIES = 5,
        BYTES_PER_VALUE = 512,
        MIN_VALUE_SIZE = 2,
    };
    uint64_t values = size / MIN_VALUE_SIZE;
    return COPIES * size +
           BYTES_PER_VALUE *
               (values < JSON_VALIDATE_MAX_VALUES ? values : JSON_VALIDATE_MAX_VALUES);
}

int json_validate_parse(const char *text, size_t size, json_t **value, struct error *err)
{
    static const char bom[] = "\xef\xbb\xbf";
    size_t skip = size >= strlen(bom) && memcmp(text, bom, strlen(bom)) == 0 ? strlen(bom) : 0;
    json_error_t problem;
    if (check_limits(text, size, err) < 0 ||
        value_parse(text + skip, size - skip,
                    JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, value, &problem,
                    err) < 0)
        return -1;
    if (*value)
        return 0;
    /* What follows "near" is the text itself, which may be a secret. */
    const char *near = strstr(problem.text, " near '");
    return error_set(err, ERROR_INVALID, "the JSON is malformed at line %d, column %d: %.*s",
                     problem.line, problem.column,
                     near ? (int)(near - problem.text) : (int)sizeof problem.text, problem.text);
}
