#include "broker/service/run_request_json.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/cluster/job_runner.h"
#include "broker/core/json_validate.h"

enum {
    MAX_WORD_BYTES = 1024 * 1024, /* of argv and env, which every answer about the run repeats */
    MALLOC_OVERHEAD = 24,         /* the most that glibc adds to a small block */
};

void parsed_request_free(struct parsed_request *parsed)
{
    run_strings_free(&parsed->strings);
    buffer_free(&parsed->stdin_bytes);
    uploaded_free(&parsed->sent_inputs);
    uploaded_free(&parsed->files);
    *parsed = (struct parsed_request){0};
}

static uint64_t buffer_memory(const struct buffer *buffer)
{
    return buffer->data ? buffer->capacity + MALLOC_OVERHEAD : 0;
}

static uint64_t sent_memory(const struct uploaded *sent)
{
    uint64_t bytes = buffer_memory(&sent->files);
    BUFFER_EACH (const struct uploaded_file, file, &sent->files)
        bytes += buffer_memory(&file->path) + buffer_memory(&file->bytes);
    return bytes;
}

uint64_t parsed_request_memory(const struct parsed_request *parsed)
{
    uint64_t bytes = buffer_memory(&parsed->stdin_bytes) + sent_memory(&parsed->sent_inputs) +
                     sent_memory(&parsed->files);
    for (size_t i = 0; i < COUNT_OF(parsed->strings.of); i++)
        bytes += buffer_memory(&parsed->strings.of[i]);
    return bytes;
}

/* Accepts any string, even one that contains a NUL. */
static int check_string(const json_t *value, struct error *err)
{
    return json_is_string(value) ? 0 : json_validate_wrong_type("a string, in double quotes", err);
}

static int check_base64(const char *text, struct error *err)
{
    OWNED_BUFFER bytes = {0};
    return base64_decode(text, &bytes) ? 0
                                       : json_validate_wrong_type("base64, with its padding", err);
}

static int check_keep(const char *text, struct error *err)
{
    return strcmp(text, "keep") == 0 ? 0 : json_validate_wrong_type("true, false or \"keep\"", err);
}

/* The keys of an object that gives the content of a file. Only `code` may have the first key. */
static const struct json_field code_fields[] = {
    {.key = "name", .check_text = json_validate_check_any_text},
    {.key = "text", .check = check_string},
    {.key = "base64", .check_text = check_base64},
    {.key = "executable", .check_text = check_keep, .check = json_validate_check_boolean},
    {0},
};

static int check_bytes(const json_t *value, const struct json_field *fields, struct error *err)
{
    if (json_is_string(value))
        return 0;
    if (json_is_object(value) && json_validate_check(value, fields, err) < 0)
        return -1;
    if (!json_object_get(value, "text") == !json_object_get(value, "base64"))
        return json_validate_wrong_type("a string, or an object with one of text and base64", err);
    return 0;
}

static int check_content(const json_t *value, struct error *err)
{
    return check_bytes(value, code_fields + 1, err);
}

static int check_code(const json_t *value, struct error *err)
{
    return check_bytes(value, code_fields, err);
}

/* Checks an object whose keys the caller has chosen. */
static int check_map(const json_t *map, const struct json_field *each, bool takes_paths,
                     struct error *err)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)map, key, value) {
        if (!key[0] || (!takes_paths && strchr(key, '=')))
            return error_set(err, ERROR_INVALID, "'%s' is not a name", key);
        if (json_validate_check_value(value, each, err) < 0)
            return error_wrap(err, "%s", key);
    }
    return json_is_object(map) ? 0 : json_validate_wrong_type("an object, in braces", err);
}

static int check_texts(const json_t *map, struct error *err)
{
    return check_map(map, &(struct json_field){.check_text = json_validate_check_any_text}, false,
                     err);
}

static int check_files(const json_t *map, struct error *err)
{
    return check_map(map, &(struct json_field){.check = check_content}, true, err);
}

static int check_source(const char *text, struct error *err)
{
    if (text[0] == '@' || url_is_http(text))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "a caller can name no path of the host; write @REF[:PATH] or a URL, or send "
                     "the file as {\"text\": ...} or {\"base64\": ...}");
}

static int check_inputs(const json_t *map, struct error *err)
{
    return check_map(map, &(struct json_field){.check_text = check_source, .check = check_content},
                     false, err);
}

static int check_limit(const json_t *value, struct error *err)
{
    return json_is_number(value) ? 0 : json_validate_wrong_type("a string or a number", err);
}

static int (*const value_checks[])(const json_t *value, struct error *err) = {
    [RUN_FIELD_SWITCH] = json_validate_check_boolean,
    [RUN_FIELD_PAIRS] = check_texts,
    [RUN_FIELD_LIMIT] = check_limit,
    [RUN_FIELD_INPUTS] = check_inputs,
    [RUN_FIELD_STDIN] = check_content,
    [RUN_FIELD_CODE] = check_code,
    [RUN_FIELD_FILES] = check_files,
    [RUN_FIELD_WAIT] = json_validate_check_boolean,
};

/* Fills a zeroed table for json_validate_check with the keys of one group, or of the top level if
 * `group` is empty. Returns the address that follows the table's zeroed end. */
static struct json_field *list_keys(const char *group, bool starts_session, struct json_field *keys)
{
    RUN_FIELD_EACH_BY (field, key_place) {
        if (!run_field_has_key(field, starts_session) || strcmp(field->group ?: "", group) != 0)
            continue;
        bool takes_text = field->type == RUN_FIELD_TEXT || field->type == RUN_FIELD_LIST ||
                          field->type == RUN_FIELD_LIMIT;
        *keys++ = (struct json_field){
            .key = field->key,
            .check_text = takes_text ? field->check ?: json_validate_check_any_text : NULL,
            .check = value_checks[field->type],
            .list = field->type == RUN_FIELD_LIST,
            .required = starts_session && strcmp(field->key, "channel") == 0,
        };
    }
    return keys + 1;
}

static int check_keys(const json_t *document, bool starts_session, struct error *err)
{
    struct json_field keys[2 * RUN_FIELD_COUNT] = {0};
    struct json_field *unused = list_keys("", starts_session, keys);
    for (struct json_field *key = keys; key->key; key++) {
        if (key->check || key->check_text)
            continue; /* it is not a group */
        key->fields = unused;
        unused = list_keys(key->key, starts_session, unused);
    }
    return json_validate_check(document, keys, err);
}

int parsed_request_check_session_shape(const json_t *document, struct error *err)
{
    return check_keys(document, true, err);
}

int parsed_request_check_shape(const json_t *document, struct error *err)
{
    if (check_keys(document, false, err) < 0)
        return -1;
    const json_t *argv = json_object_get(document, "argv");
    if (!argv && !json_object_get(document, "cell"))
        return error_set(err, ERROR_INVALID, "it lacks the key 'argv'; add it, or give a cell");
    if (argv && json_array_size(argv) == 0)
        return error_set(err, ERROR_INVALID,
                         "argv is empty; give a command, like [\"ls\", \"-l\"]");
    return 0;
}

/* Appends a string, or each string of an array. */
static void read_strings(const json_t *value, struct buffer *to)
{
    if (json_is_string(value))
        buffer_append_item(to, json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_append_item(to, json_string_value(json_array_get(value, i)));
}

/* Appends each member that is a string, as NAME=VALUE. */
static void read_pairs(json_t *map, struct buffer *to)
{
    const char *key;
    const json_t *value;
    json_object_foreach (map, key, value) {
        if (!json_is_string(value))
            continue;
        buffer_printf(to, "%s=", key);
        buffer_append_item(to, json_string_value(value));
    }
}

static int read_content(const json_t *value, struct buffer *to, struct error *err)
{
    const char *base64 = json_string_value(json_object_get(value, "base64"));
    if (base64 ? base64_decode(base64, to)
               : value_to_bytes(json_object_get(value, "text") ?: value, to))
        return 0;
    return error_memory(err);
}

static struct uploaded_file *read_file(const char *path, const json_t *value, struct uploaded *to,
                                       struct error *err)
{
    struct uploaded_file *file = uploaded_add(to, path, err);
    if (!file || read_content(value, &file->bytes, err) < 0)
        return NULL;
    file->executable = json_is_true(json_object_get(value, "executable"));
    file->keeps_mode = json_is_string(json_object_get(value, "executable"));
    return file;
}

static int read_stdin(const json_t *content, struct parsed_request *parsed, struct error *err)
{
    buffer_free(&parsed->stdin_bytes);
    parsed->request.stdin_bytes = &parsed->stdin_bytes;
    return read_content(content, &parsed->stdin_bytes, err);
}

/* The code becomes a file in the inbox. Code that has no name is also fed to stdin, unless the
 * request gives a stdin of its own. */
static int read_code(const json_t *code, struct parsed_request *parsed, struct error *err)
{
    const char *name = json_string_value(json_object_get(code, "name"));
    struct uploaded_file *file = read_file(name ?: "code", code, &parsed->sent_inputs, err);
    if (!file)
        return error_wrap(err, "code");
    file->is_code = true;
    return name || parsed->request.stdin_bytes ? 0 : read_stdin(code, parsed, err);
}

static int read_files(json_t *map, bool objects_only, struct uploaded *to, struct error *err)
{
    const char *path;
    const json_t *value;
    json_object_foreach (map, path, value) {
        if (objects_only && !json_is_object(value))
            continue;
        if (!read_file(path, value, to, err))
            return error_wrap(err, "%s", path);
    }
    return 0;
}

static int read_limit(const json_t *value, enum limit limit, struct limits *limits,
                      struct error *err)
{
    char number[64];
    snprintf(number, sizeof number, "%.16g", json_number_value(value));
    return limits_parse(limits, limit, json_string_value(value) ?: number, err);
}

/* `value` is NULL if the document does not have the field. */
static int read_field(const struct run_field *field, json_t *value, struct parsed_request *parsed,
                      struct error *err)
{
    struct run_request *request = &parsed->request;
    struct buffer *strings = &parsed->strings.of[field - run_fields];
    switch (field->type) {
    case RUN_FIELD_TEXT:
    case RUN_FIELD_LIST:
        read_strings(value, strings);
        break;
    case RUN_FIELD_PAIRS:
        read_pairs(value, strings);
        break;
    case RUN_FIELD_INPUTS:
        read_pairs(value, strings);
        if (read_files(value, true, &parsed->sent_inputs, err) < 0)
            return -1;
        break;
    case RUN_FIELD_SWITCH:
        run_field_set_switch(field, request, value ? json_is_true(value) : field->on_by_default);
        return 0;
    case RUN_FIELD_LIMIT:
        return value ? read_limit(value, field->limit, &request->limits, err) : 0;
    case RUN_FIELD_STDIN:
        return value ? read_stdin(value, parsed, err) : 0;
    case RUN_FIELD_CODE:
        return value ? read_code(value, parsed, err) : 0;
    case RUN_FIELD_FILES:
        return read_files(value, false, &parsed->files, err);
    case RUN_FIELD_WAIT:
        parsed->waits = !json_is_false(value);
        return 0;
    case RUN_FIELD_GROUP:
        return 0;
    }
    run_field_set_strings(field, request, strings);
    return buffer_check(strings, err);
}

static int apply_terms(struct run_request *request, const struct run_request *terms,
                       struct error *err)
{
    if (terms->image && request->image && strcmp(terms->image, request->image) != 0)
        return error_set(err, ERROR_DENIED, "this server runs only the image %s; leave image out",
                         terms->image);
    request->operator_grants = terms->grants;
    if (request->session)
        return 0; /* The other terms applied when the session started. */
    request->operator_image = terms->image;
    request->engine = terms->engine;
    request->runtime = terms->runtime;
    request->cluster = terms->cluster;
    request->cluster_site = &site_cluster;
    request->operator_limits = terms->limits;
    request->operator_variables = terms->variables;
    request->operator_inputs = terms->inputs;
    request->all_inputs = terms->all_inputs;
    request->scratch &= terms->scratch;
    request->home &= terms->home;
    return 0;
}

int parsed_request_read(struct parsed_request *parsed, json_t *document,
                        const struct run_request *terms, struct error *err)
{
    struct run_request *request = &parsed->request;
    *request = (struct run_request){.sent_inputs = &parsed->sent_inputs,
                                    .files = &parsed->files,
                                    .stdin_fd = -1,
                                    .cancel_fd = -1};
    RUN_FIELD_EACH_BY (field, key_place) {
        const json_t *object = field->group ? json_object_get(document, field->group) : document;
        if (field->key && read_field(field, json_object_get(object, field->key), parsed, err) < 0)
            return -1;
    }
    if (request->argv->size + request->variables->size > MAX_WORD_BYTES)
        return error_set(err, ERROR_INVALID,
                         "argv and env are over the limit of %s; send a long program as code",
                         units_size(MAX_WORD_BYTES).text);
    request->starts_session = !json_object_get(document, "argv") && !request->cell;
    if (request->stdin_bytes || request->streams_stdin || json_object_get(document, "code"))
        request->stdin_fails = false;
    return apply_terms(request, terms, err);
}
