#include "broker/policy/policy_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/image/name.h"
#include "artifacts/receipt/json_values.h"
#include "base/io.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "broker/core/json_validate.h"
#include "net/egress/host_sets.h"
#include "net/egress/http_request.h"

/* Returns a limit's key in the file, such as "outbox_size". */
static struct units_text limit_key(enum limit limit)
{
    struct units_text key;
    snprintf(key.text, sizeof key.text, "%s", limit_rules[limit].flag);
    for (char *dash = key.text; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

static int read_limit(const char *key, const json_t *value, struct limits *limits,
                      struct error *err)
{
    OWNED_BUFFER choices = {0};
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        struct units_text name = limit_key(limit);
        char number[64];
        buffer_printf(&choices, "%s%s", limit > 0 ? ", " : "", name.text);
        if (strcmp(name.text, key) != 0)
            continue;
        if (!json_is_string(value) && !json_is_number(value))
            return error_set(err, ERROR_INVALID, "%s must be a string or a number", key);
        snprintf(number, sizeof number, "%.16g", json_number_value(value));
        return limits_parse(limits, limit, json_string_value(value) ?: number, err);
    }
    return json_validate_unknown_key(key, &choices, err);
}

int policy_file_read_limits(const json_t *value, struct limits *limits, struct error *err)
{
    if (value && !json_is_object(value))
        return json_validate_wrong_type("an object, in braces", err);
    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (read_limit(key, member, limits, err) < 0)
            return -1;
    return 0;
}

static int check_limit_values(const json_t *value, struct error *err)
{
    return policy_file_read_limits(value, &(struct limits){0}, err);
}

static int check_limits_agree(const json_t *value, struct error *err)
{
    struct limits usual = {0};
    struct limits most = {0};
    if (policy_file_read_limits(json_object_get(value, "default"), &usual, err) < 0 ||
        policy_file_read_limits(json_object_get(value, "maximum"), &most, err) < 0)
        return -1;
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (most.of[i] > 0 && usual.of[i] > most.of[i])
            return error_set(err, ERROR_INVALID, "the default %s is over the maximum; lower it",
                             limit_rules[i].flag);
    return 0;
}

const char *policy_file_item(const json_t *item)
{
    return json_string_value(item) ?: value_text(item, "url");
}

static int join_words(const json_t *list, bool upper, char *to, size_t room, struct error *err)
{
    OWNED_BUFFER words = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        buffer_printf(&words, "%s%s ", i == 0 ? " " : "",
                      policy_file_item(json_array_get(list, i)));
    for (size_t i = 0; upper && i < words.size; i++)
        words.data[i] = (char)toupper(words.data[i]);
    if (words.size >= room)
        return error_set(err, ERROR_INVALID, "it has too many methods or headers; drop some");
    memcpy(to, buffer_text(&words), words.size + 1);
    return buffer_check(&words, err);
}

int policy_file_read_gateway(const json_t *value, struct gateway *gateway, struct error *err)
{
    if (join_words(json_object_get(value, "methods"), true, gateway->methods,
                   sizeof gateway->methods, err) < 0)
        return -1;
    return join_words(json_object_get(value, "headers"), false, gateway->headers,
                      sizeof gateway->headers, err);
}

static int check_gateway(const json_t *value, struct error *err)
{
    return policy_file_read_gateway(value, &(struct gateway){0}, err);
}

int policy_file_read_address(const char *name, const json_t *value, struct fixed_address *fixed,
                             struct error *err)
{
    struct host host;
    if (host_parse(name, PORT_HTTPS, &host, err) < 0)
        return -1;
    if (host.literal || strchr(name, ':') ||
        !address_parse(json_string_value(value) ?: "", &fixed->address))
        return error_set(err, ERROR_INVALID, "write '%s' like \"mirror.corp\": \"10.0.0.5\"", name);
    memcpy(fixed->name, host.name, sizeof fixed->name);
    return 0;
}

static int check_addresses(const json_t *value, struct error *err)
{
    const char *name;
    const json_t *address;
    json_object_foreach ((json_t *)value, name, address)
        if (policy_file_read_address(name, address, &(struct fixed_address){0}, err) < 0)
            return -1;
    return json_is_object(value) ? 0 : json_validate_wrong_type("an object, in braces", err);
}

int policy_file_check_variable_name(const char *name, struct error *err)
{
    size_t size = 0;
    while (isalpha((uint8_t)name[size]) || name[size] == '_' ||
           (size > 0 && isdigit((uint8_t)name[size])))
        size++;
    if (size == 0 || name[size])
        return error_set(err, ERROR_INVALID,
                         "give just the name of one variable, with no $, no star and no value");
    return 0;
}

static int check_host(const char *text, struct error *err)
{
    return host_parse_grant(text, &(struct host){0}, err);
}

static int check_read_host(const char *text, struct error *err)
{
    return host_sets_find(text) ? 0 : check_host(text, err);
}

int policy_file_read_secret(const char *text, struct host_secret *secret, struct error *err)
{
    size_t size = strcspn(text, "@");
    snprintf(secret->name, sizeof secret->name, "%.*s", (int)size, text);
    if (policy_file_check_variable_name(size < sizeof secret->name ? secret->name : "", err) < 0)
        return -1;
    if (!text[size])
        return 0;
    if (strchr(text + size, '*'))
        return error_set(err, ERROR_INVALID, "a secret's host takes no star; name each host");
    const struct host_set *set = host_sets_find(text + size + 1);
    if (set)
        return error_set(err, ERROR_INVALID,
                         "'%s' is a set of hosts, and a secret is for one host, such as %s",
                         set->name, set->hosts[0]);
    /* The parser's own message would quote the text, which may be the secret's value. */
    if (host_parse_grant(text + size + 1, &secret->host, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "what follows the @ is not a host; write NAME@example.org or "
                         "NAME@example.org:8443");
    return 0;
}

static int check_secret(const char *text, struct error *err)
{
    return policy_file_read_secret(text, &(struct host_secret){0}, err);
}

static int check_prefix(const char *text, struct error *err)
{
    return url_parse_prefix(text, &(struct url){0}, err);
}

static int check_path(const char *text, struct error *err)
{
    return text[0] == '/' && !strchr(text, '*')
               ? 0
               : json_validate_wrong_type("a whole path, from /, with no star", err);
}

static int check_method(const char *text, struct error *err)
{
    /* CONNECT opens a tunnel, and TRACE and TRACK make the server echo the credential. */
    if (!http_request_is_token(text) || egress_rules_lists(" CONNECT TRACE TRACK * ", text))
        return error_set(err, ERROR_INVALID, "'%s' is not a method that a gateway can take", text);
    return 0;
}

static int check_header(const char *text, struct error *err)
{
    if (!http_request_is_token(text) || http_request_is_hop_header(text) ||
        egress_rules_lists(" Accept-Encoding * ", text))
        return error_set(err, ERROR_INVALID,
                         "it is not the name of a header that a gateway can pass on");
    return 0;
}

static int check_line(const char *text, struct error *err)
{
    return strpbrk(text, "\r\n") ? json_validate_wrong_type("one line", err) : 0;
}

static int check_image(const char *text, struct error *err)
{
    struct image_name name;
    return image_name_is_host(text) || image_digest_parse(text, &name.digest)
               ? 0
               : image_name_parse(text, &name, err);
}

int policy_file_read_age(const json_t *value, uint64_t *ms, struct error *err)
{
    /* A bare number is refused, because it would be read as seconds and was probably meant as
     * days. */
    const char *text = json_string_value(value) ?: "";
    bool is_bare = units_is_bare(text);
    bool is_time = !is_bare && units_parse_time(text, ms, err) == 0;
    if (!is_bare && !is_time && err->code == UNITS_AMBIGUOUS)
        return -1;
    if (value && (!is_time || *ms == 0))
        return json_validate_wrong_type("a time with its unit, like \"30d\"", err);
    return 0;
}

static int check_age(const json_t *value, struct error *err)
{
    return policy_file_read_age(value, &(uint64_t){0}, err);
}

int policy_file_read_size(const json_t *value, uint64_t *bytes, struct error *err)
{
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        *bytes = (uint64_t)json_integer_value(value);
    else if (value &&
             (!json_is_string(value) || units_parse_size(json_string_value(value), bytes, err) < 0))
        return json_validate_wrong_type("a size, like \"8G\"", err);
    return 0;
}

static int check_size(const json_t *value, struct error *err)
{
    return policy_file_read_size(value, &(uint64_t){0}, err);
}

static int check_count(const json_t *value, struct error *err)
{
    return json_integer_value(value) > 0 ? 0 : json_validate_wrong_type("a number above 0", err);
}

static int check_sessions(const json_t *value, struct error *err)
{
    static const struct json_field fields[] = {
        {"count", .check = check_count}, {"lifetime", .check = check_age}, {0}};
    if (json_is_object(value))
        return json_validate_check(value, fields, err);
    return json_is_boolean(value)
               ? 0
               : json_validate_wrong_type(
                     "true, false, or an object like {\"count\": 4, \"lifetime\": \"8h\"}", err);
}

uint64_t policy_file_port(const json_t *item)
{
    uint64_t port = (uint64_t)json_integer_value(item);
    if (json_is_string(item))
        units_parse_count(json_string_value(item), &port, &(struct error){0});
    return port <= UINT16_MAX ? port : 0;
}

static int check_publish(const json_t *value, struct error *err)
{
    bool valid = json_is_boolean(value) || json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        valid &= policy_file_port(item) > 0 || strcmp(policy_file_item(item), POLICY_ANY) == 0;
    }
    return valid ? 0 : json_validate_wrong_type("true, false, or a list of ports like [8000]", err);
}

static const struct json_field credential_fields[] = {
    {"header", .check_text = check_header, .required = true},
    {"prefix", .check_text = check_line},
    {"env", .check_text = policy_file_check_variable_name, .required = true},
    {"insecure_http", .check = json_validate_check_boolean},
    {0},
};

static const struct json_field gateway_fields[] = {
    {"url", .check_text = check_prefix, .required = true},
    {"methods", .check_text = check_method, .list = true},
    {"headers", .check_text = check_header, .list = true},
    {"credential", .fields = credential_fields},
    {0},
};

static const struct json_field grant_fields[] = {
    {"hosts", .check_text = check_host, .list = true, .takes_any = true},
    {"read_hosts", .check_text = check_read_host, .list = true, .takes_any = true},
    {"gateways", .check_text = check_prefix, .check = check_gateway, .fields = gateway_fields,
     .list = true, .takes_any = true},
    {"urls", .check_text = check_prefix, .list = true, .takes_any = true},
    {"mounts", .check_text = check_path, .list = true, .takes_any = true},
    {"secrets", .check_text = check_secret, .list = true, .takes_any = true},
    {"writable_root", .check = json_validate_check_boolean},
    {"sessions", .check = check_sessions},
    {"publish", .check = check_publish},
    {0},
};

/* A token's section can only narrow the policy, and must list each mount and secret by name. */
static const struct json_field token_grant_fields[] = {
    {"hosts", .check_text = check_host, .list = true, .takes_any = true},
    {"read_hosts", .check_text = check_read_host, .list = true, .takes_any = true},
    {"gateways", .check_text = check_prefix, .list = true, .takes_any = true},
    {"urls", .check_text = check_prefix, .list = true, .takes_any = true},
    {"mounts", .check_text = check_path, .list = true},
    {"secrets", .check_text = check_secret, .list = true},
    {"writable_root", .check = json_validate_check_boolean},
    {"sessions", .check = check_sessions},
    {"publish", .check = check_publish},
    {0},
};

static const struct json_field limit_fields[] = {
    {"default", .check = check_limit_values},
    {"maximum", .check = check_limit_values},
    {0},
};

static const struct json_field token_fields[] = {
    {"limits", .check = check_limits_agree, .fields = limit_fields},
    {"images", .check_text = check_image, .list = true, .takes_any = true},
    {"grants", .fields = token_grant_fields},
    {0},
};

static int check_tokens(const json_t *value, struct error *err)
{
    const char *name;
    const json_t *token;
    json_object_foreach ((json_t *)value, name, token)
        if (json_validate_check(token, token_fields, err) < 0)
            return error_wrap(err, "%s", name);
    return json_is_object(value) ? 0 : json_validate_wrong_type("an object, in braces", err);
}

static const struct json_field root_fields[] = {
    {"limits", .check = check_limits_agree, .fields = limit_fields},
    {"images", .check_text = check_image, .list = true, .takes_any = true},
    {"grants", .fields = grant_fields},
    {"tokens", .check = check_tokens},
    {"max_image_age", .check = check_age},
    {"cache_size", .check = check_size},
    {"addresses", .check = check_addresses},
    {"no_scratch", .check = json_validate_check_boolean},
    {"refuse_sampled", .check = json_validate_check_boolean},
    {"$schema", .check_text = check_line},
    {0},
};

int policy_file_parse(struct buffer *text, json_t **root, struct error *err)
{
    json_error_t problem;
    if (text_require_utf8(text, err) < 0 ||
        value_parse(buffer_text(text), text->size, JSON_REJECT_DUPLICATES, root, &problem, err) < 0)
        return -1;
    if (!*root)
        return error_set(err, ERROR_INVALID,
                         "line %d: %s; write plain JSON, with no comments and no comma before a "
                         "closing bracket",
                         problem.line, problem.text);
    return json_validate_check(*root, root_fields, err);
}

/* Returns whether a file is named "policy" or "policies", in any letter case, with only the
 * extensions of configuration files. A name like policy.json.bak does not match, because such a
 * policy was set aside on purpose. */
static bool looks_like_policy(const char *name)
{
    static const char stems[] = " policy policies ";
    static const char endings[] = " json jsonc json5 hjson yaml yml toml ini conf cfg xml txt rtf ";
    char copy[NAME_MAX + 1];
    char *rest = NULL;
    snprintf(copy, sizeof copy, "%s", name);
    const char *part = strtok_r(copy, ". ", &rest);
    bool fits = part && egress_rules_lists(stems, part);
    while (fits && (part = strtok_r(NULL, ". ", &rest)))
        fits = egress_rules_lists(endings, part);
    return fits;
}

/* A misnamed policy is an error, because ignoring it would leave everything allowed. */
static int check_none_is_misnamed(int dir, struct error *err)
{
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    if (!stream)
        return error_errno(err, errno, "cannot look for it");
    for (const struct dirent *found; (found = dir_next(stream));)
        if (looks_like_policy(found->d_name))
            return error_set(err, ERROR_INVALID,
                             "it is saved as %s; rename it to " POLICY_FILE
                             " and write it as JSON, since no other name or format is read",
                             found->d_name);
    return 0;
}

int policy_file_load(int dir, json_t **root, struct error *err)
{
    struct stat status;
    if (faccessat(dir, POLICY_FILE, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return check_none_is_misnamed(dir, err);
    if (fstatat(dir, POLICY_FILE, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return json_validate_wrong_type("a file, or a link to one", err);
    OWNED_BUFFER text = {0};
    return io_read_file(dir, POLICY_FILE, MIB, &text, err) < 0
               ? -1
               : policy_file_parse(&text, root, err);
}
