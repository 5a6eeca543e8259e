#include "broker/service/run_request_json.h"

#include <string.h>

#include "artifacts/receipt/signed_json.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/core/json_validate.h"
#include "broker/policy/policy_file.h"

enum {
    MAX_WORD_BYTES = 1024 * 1024, /* every answer about the run repeats them */
    MALLOC_OVERHEAD = 24,         /* the most that glibc adds to a small block */
};

void parsed_request_free(struct parsed_request *order)
{
    json_decref(order->document);
    buffer_free(&order->argv);
    buffer_free(&order->variables);
    buffer_free(&order->inputs);
    buffer_free(&order->stdin_bytes);
    buffer_free(&order->request.grants.hosts);
    buffer_free(&order->request.grants.gateways);
    buffer_free(&order->request.grants.mounts);
    buffer_free(&order->request.grants.secrets);
    uploaded_free(&order->sent_inputs);
    uploaded_free(&order->files);
    *order = (struct parsed_request){0};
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

uint64_t parsed_request_memory(const struct parsed_request *order)
{
    const struct grant_request *grants = &order->request.grants;
    const struct buffer *const buffers[] = {
        &order->argv,   &order->variables, &order->inputs,  &order->stdin_bytes,
        &grants->hosts, &grants->gateways, &grants->mounts, &grants->secrets};
    uint64_t bytes = json_dumpb(order->document, NULL, 0, JSON_COMPACT) +
                     sent_memory(&order->sent_inputs) + sent_memory(&order->files);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        bytes += buffer_memory(buffers[i]);
    return bytes;
}

/* Unlike a field's own text, this may hold a NUL. */
static int check_string(const json_t *value, struct error *err)
{
    return json_is_string(value) ? 0 : json_validate_mistyped("a string, in double quotes", err);
}

static int check_base64(const char *text, struct error *err)
{
    OWNED_BUFFER bytes = {0};
    return value_decode_base64(text, &bytes)
               ? 0
               : json_validate_mistyped("base64, with its padding", err);
}

static int check_keep(const char *text, struct error *err)
{
    return strcmp(text, "keep") == 0 ? 0 : json_validate_mistyped("true, false or \"keep\"", err);
}

/* The code may have a name. All other content has the fields after the first. */
static const struct field code_fields[] = {
    {"name", .check_text = json_validate_check_any_text},
    {"text", .check = check_string},
    {"base64", .check_text = check_base64},
    {"executable", .check_text = check_keep, .check = json_validate_check_switch},
    {0},
};

static int check_bytes(const json_t *value, const struct field *fields, struct error *err)
{
    if (json_is_string(value))
        return 0;
    if (json_is_object(value) && json_validate_check(value, fields, err) < 0)
        return -1;
    if (!json_object_get(value, "text") == !json_object_get(value, "base64"))
        return json_validate_mistyped("a string, or an object with one of text and base64", err);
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

/* An object whose keys are the caller's own. */
static int check_map(const json_t *map, const struct field *each, bool takes_paths,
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
    return json_is_object(map) ? 0 : json_validate_mistyped("an object, in braces", err);
}

static int check_texts(const json_t *map, struct error *err)
{
    return check_map(map, &(struct field){.check_text = json_validate_check_any_text}, false, err);
}

static int check_files(const json_t *map, struct error *err)
{
    return check_map(map, &(struct field){.check = check_content}, true, err);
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
    return check_map(map, &(struct field){.check_text = check_source, check_content}, false, err);
}

static int check_limit(const json_t *value, struct error *err)
{
    return json_is_number(value) ? 0 : json_validate_mistyped("a string or a number", err);
}

static int check_limits(const json_t *limits, struct error *err)
{
    struct units_text keys[LIMIT_COUNT];
    struct field fields[LIMIT_COUNT + 1] = {0};
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        keys[limit] = policy_file_limit_key(limit);
        fields[limit] =
            (struct field){keys[limit].text, json_validate_check_any_text, .check = check_limit};
    }
    return json_validate_check(limits, fields, err);
}

int parsed_request_check_shape(const json_t *document, struct error *err)
{
    static const struct field grant_fields[] = {
        {"hosts", json_validate_check_any_text, .list = true},
        {"gateways", .check = check_texts},
        {"mounts", json_validate_check_any_text, .list = true},
        {"secrets", json_validate_check_any_text, .list = true},
        {0},
    };
    static const struct field fields[] = {
        {"argv", json_validate_check_any_text, .list = true, .required = true},
        {"channel", .check_text = channel_check_name},
        {"from", .check_text = ref_check},
        {"expect", .check_text = ref_check},
        {"atomic", .check = json_validate_check_switch},
        {"env", .check = check_texts},
        {"code", .check = check_code},
        {"stdin", .check = check_content},
        {"stdin_fails", .check = json_validate_check_switch},
        {"inputs", .check = check_inputs},
        {"files", .check = check_files},
        {"limits", .check = check_limits},
        {"grants", .fields = grant_fields},
        {"image", .check_text = json_validate_check_any_text},
        {"scratch", .check = json_validate_check_switch},
        {"wait", .check = json_validate_check_switch},
        {0},
    };
    if (json_validate_check(document, fields, err) < 0)
        return -1;
    if (json_array_size(json_object_get(document, "argv")) == 0)
        return error_set(err, ERROR_INVALID,
                         "argv is empty; give a command, like [\"ls\", \"-l\"]");
    return 0;
}

static void read_list(const json_t *list, struct buffer *to)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        buffer_append_item(to, json_string_value(json_array_get(list, i)));
}

/* Its strings, as NAME=VALUE. */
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
    if (base64 ? value_decode_base64(base64, to)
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
    file->keeps_executable = json_is_string(json_object_get(value, "executable"));
    return file;
}

/* The code is shown in the inbox. Code with no name is also stdin, if the request has no other. */
static int read_code(const json_t *code, struct parsed_request *order, struct error *err)
{
    const char *name = json_string_value(json_object_get(code, "name"));
    struct uploaded_file *file = read_file(name ?: "code", code, &order->sent_inputs, err);
    if (!file)
        return error_wrap(err, "code");
    file->is_code = true;
    if (name || order->request.stdin_bytes)
        return 0;
    order->request.stdin_bytes = &order->stdin_bytes;
    return read_content(code, &order->stdin_bytes, err);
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

static int apply_terms(struct run_request *request, const struct run_request *terms,
                       struct error *err)
{
    if (terms->image && request->image && strcmp(terms->image, request->image) != 0)
        return error_set(err, ERROR_DENIED, "this server runs only the image %s; leave image out",
                         terms->image);
    request->image = terms->image ?: request->image;
    request->engine = terms->engine;
    request->runtime = terms->runtime;
    request->cluster = terms->cluster;
    request->standing = terms->grants;
    request->ceiling = terms->limits;
    request->scratch &= terms->scratch;
    return 0;
}

int parsed_request_read(struct parsed_request *order, json_t *document,
                        const struct run_request *terms, struct error *err)
{
    struct run_request *request = &order->request;
    const json_t *grants = json_object_get(document, "grants");
    const json_t *code = json_object_get(document, "code");
    const json_t *feed = json_object_get(document, "stdin");
    order->waits = !json_is_false(json_object_get(document, "wait"));
    /* Only what is borrowed is kept, since an order may wait long. */
    order->document = json_object();
    static const char *const borrowed[] = {"channel", "from", "expect", "image"};
    for (size_t i = 0; i < COUNT_OF(borrowed); i++)
        value_set(&order->document, borrowed[i],
                  json_deep_copy(json_object_get(document, borrowed[i]) ?: json_null()));
    *request = (struct run_request){
        .channel = json_string_value(json_object_get(order->document, "channel")),
        .from = json_string_value(json_object_get(order->document, "from")),
        .expect = json_string_value(json_object_get(order->document, "expect")),
        .image = json_string_value(json_object_get(order->document, "image")),
        .argv = &order->argv,
        .variables = &order->variables,
        .standing_variables = terms->variables,
        .inputs = &order->inputs,
        .sent_inputs = &order->sent_inputs,
        .files = &order->files,
        .atomic = json_is_true(json_object_get(document, "atomic")),
        .scratch = !json_is_false(json_object_get(document, "scratch")),
        .stdin_fd = -1,
        .stdin_bytes = feed ? &order->stdin_bytes : NULL,
        .stdin_fails = !feed && !code && json_is_true(json_object_get(document, "stdin_fails")),
        .cancel_fd = -1,
    };
    read_list(json_object_get(document, "argv"), &order->argv);
    read_pairs(json_object_get(document, "env"), &order->variables);
    read_pairs(json_object_get(document, "inputs"), &order->inputs);
    read_list(json_object_get(grants, "hosts"), &request->grants.hosts);
    read_pairs(json_object_get(grants, "gateways"), &request->grants.gateways);
    read_list(json_object_get(grants, "mounts"), &request->grants.mounts);
    read_list(json_object_get(grants, "secrets"), &request->grants.secrets);
    if (!order->document || order->argv.failed || order->variables.failed || order->inputs.failed ||
        request->grants.hosts.failed || request->grants.gateways.failed ||
        request->grants.mounts.failed || request->grants.secrets.failed)
        return error_memory(err);
    if (order->argv.size + order->variables.size > MAX_WORD_BYTES)
        return error_set(err, ERROR_INVALID,
                         "argv and env are over the limit of %s; send a long program as code",
                         units_size(MAX_WORD_BYTES).text);
    if ((feed && read_content(feed, &order->stdin_bytes, err) < 0) ||
        (code && read_code(code, order, err) < 0) ||
        read_files(json_object_get(document, "inputs"), true, &order->sent_inputs, err) < 0 ||
        read_files(json_object_get(document, "files"), false, &order->files, err) < 0 ||
        policy_file_read_limits(json_object_get(document, "limits"), &request->limits, err) < 0)
        return -1;
    return apply_terms(request, terms, err);
}
