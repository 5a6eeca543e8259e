#include "broker/http/routes.h"

#include <string.h>

#include "artifacts/receipt/entry_content.h"
#include "artifacts/receipt/labels.h"
#include "artifacts/receipt/state_tree.h"
#include "base/embed.h"
#include "base/http_client.h"
#include "broker/channel/channel_history.h"
#include "broker/channel/ref.h"
#include "broker/http/exchange.h"
#include "broker/verify/requirement.h"
#include "broker/view/remote_read_pack.h"

EMBED_FILE(openapi, OPENAPI_PATH);

static int route_health(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    if (exchange->server->draining)
        return error_set(err, ERROR_REFUSED, "the server is shutting down");
    return reply_json(&exchange->reply, 200, json_pack("{ss}", "status", "ok"), err);
}

static int route_openapi(struct exchange *exchange, const struct broker *broker, struct error *err)
{
    OWNED_BUFFER text = {0};
    buffer_append(&text, openapi, (size_t)(openapi_end - openapi));
    return reply_text(&exchange->reply, "application/yaml", &text, err);
}

static int check_switch(const char *text, struct error *err)
{
    bool known = strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
    return known ? 0 : json_validate_wrong_type("true or false", err);
}

static int check_executable(const char *text, struct error *err)
{
    bool known = strcmp(text, "keep") == 0 || check_switch(text, err) == 0;
    return known ? 0 : json_validate_wrong_type("true, false or keep", err);
}

static int check_number(const char *text, struct error *err)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 16 && !text[digits]
               ? 0
               : json_validate_wrong_type("a whole number", err);
}

static int check_limit(const char *text, struct error *err)
{
    uint64_t limit = check_number(text, err) < 0 ? 0 : strtoull(text, NULL, 10);
    return limit > 0 && limit <= PAGE_MAX
               ? 0
               : json_validate_wrong_type("a number from 1 to 1000", err);
}

static int check_part(const char *text, struct error *err)
{
    return read_pack_find_part(text, &(enum read_pack_part){0}, err);
}

static int check_tree(const char *text, struct error *err)
{
    return state_tree_parse(text, &(enum state_tree){0}, err);
}

static int check_bundle_parts(const char *text, struct error *err)
{
    return entry_parts_parse(text, &(unsigned){0}, err);
}

static int check_requirements(const char *text, struct error *err)
{
    OWNED_BUFFER list = {0};
    buffer_append_item(&list, text);
    return requirements_parse(&list, &(unsigned){0}, err);
}

/* clang-format off */
#define QUERY(...) .query = (const struct json_field[]){__VA_ARGS__, {0}}
#define TAKES(name, checker) {name, .check_text = checker}
#define PAGED TAKES("limit", check_limit), TAKES("cursor", check_number)
#define IN_TREE TAKES("tree", check_tree)
#define REPEATS(name, checker) {name, .check_text = checker, .list = true}
#define LABELLED REPEATS("label", labels_check_one)
#define FILTERED LABELLED, TAKES("status", log_filter_check_status), \
    TAKES("kind", log_filter_check_kind), TAKES("since", json_validate_check_any_text), \
    TAKES("grep", json_validate_check_any_text), TAKES("digest", log_filter_check_digest)
#define OF_PATCH TAKES("since", ref_check), TAKES("path", json_validate_check_any_text), \
    TAKES("all", check_switch)
#define DOWNLOAD .duration = ROUTE_SLOW, .streams = true

const struct route routes[] = {
    {"POST", "/v1/runs", route_run, .access = ACCESS_WRITE, .body = BODY_JSON},
    {"GET", "/v1/runs", route_history, QUERY(PAGED, FILTERED)},
    {"GET", "/v1/queue", route_queue, QUERY(TAKES("argv", check_switch))},
    {"GET", "/v1/runs/{ref}", route_show, QUERY(TAKES("wait", check_switch))},
    {"GET", "/v1/runs/{ref}/events", route_events, .streams = true},
    {"POST", "/v1/runs/{ref}/cancel", route_cancel, .access = ACCESS_WRITE},
    {"POST", "/v1/runs/{ref}/input", route_input, .access = ACCESS_WRITE, .body = BODY_JSON},
    {"POST", "/v1/runs/{ref}/seal", route_seal, .access = ACCESS_WRITE, .duration = ROUTE_SLOW},
    {"GET", "/v1/runs/{ref}/stdout", route_log, DOWNLOAD},
    {"GET", "/v1/runs/{ref}/stderr", route_log, DOWNLOAD},
    {"GET", "/v1/runs/{ref}/files", route_tree,
     QUERY(PAGED, IN_TREE, TAKES("path", json_validate_check_any_text))},
    {"GET", "/v1/runs/{ref}/files/{path}", route_file, DOWNLOAD, QUERY(IN_TREE)},
    {"GET", "/v1/runs/{ref}/changes", route_changes, .duration = ROUTE_SLOW,
     QUERY(PAGED, IN_TREE, TAKES("since", ref_check))},
    {"GET", "/v1/runs/{ref}/patch", route_patch, DOWNLOAD, QUERY(OF_PATCH)},
    {"GET", "/v1/runs/{ref}/patch/left-out", route_left_out, .duration = ROUTE_SLOW,
     QUERY(OF_PATCH)},
    {"GET", "/v1/runs/{ref}/script", route_script, DOWNLOAD},
    {"GET", "/v1/runs/{ref}/outputs/{index}", route_cell_output, DOWNLOAD},
    {"GET", "/v1/runs/{ref}/tar", route_tar, DOWNLOAD, QUERY(IN_TREE, TAKES("state", check_switch))},
    {"GET", "/v1/runs/{ref}/receipt", .handle = route_receipt},
    {"GET", "/v1/runs/{ref}/inclusion", route_inclusion, QUERY(TAKES("size", check_number))},
    {"GET", "/v1/runs/{ref}/excerpt", route_excerpt, DOWNLOAD,
     QUERY(TAKES("part", check_part), TAKES("path", json_validate_check_any_text),
           TAKES("since", ref_check), IN_TREE)},
    {"GET", "/v1/runs/{ref}/bundle", route_bundle, DOWNLOAD,
     QUERY(TAKES("complete", check_switch), TAKES("with", check_bundle_parts),
           TAKES("since", check_number))},
    {"GET", "/v1/runs/{ref}/verification", route_verification, .duration = ROUTE_SLOW,
     QUERY(TAKES("require", check_requirements), TAKES("history", check_switch))},
    {"GET", "/v1/runs/{ref}/report", route_report, DOWNLOAD},
    {"GET", "/v1/channels", route_channels,
     QUERY(TAKES("limit", check_limit), TAKES("cursor", channel_check_name))},
    {"GET", "/v1/channels/{channel}/history", route_history, QUERY(PAGED, FILTERED)},
    {"POST", "/v1/channels/{channel}/fork", route_fork, .access = ACCESS_WRITE,
     .body = BODY_JSON, .duration = ROUTE_SLOW},
    {"POST", "/v1/channels/{channel}/reset", route_reset, .access = ACCESS_WRITE,
     .body = BODY_JSON, .duration = ROUTE_SLOW},
    {"POST", "/v1/channels/{channel}/merge", route_merge, .access = ACCESS_WRITE,
     .body = BODY_JSON, .duration = ROUTE_SLOW},
    {"POST", "/v1/channels/{channel}/drop", route_drop, .access = ACCESS_WRITE,
     .body = BODY_JSON, .duration = ROUTE_SLOW},
    {"POST", "/v1/channels/{channel}/rename", route_rename, .access = ACCESS_WRITE,
     .body = BODY_JSON, .duration = ROUTE_SLOW},
    {"POST", "/v1/channels/{channel}/files", route_put_tar, .access = ACCESS_WRITE,
     .body = BODY_BYTES, .duration = ROUTE_SLOW,
     QUERY(LABELLED, TAKES("to", json_validate_check_any_text), TAKES("delete", check_switch),
           REPEATS("within", json_validate_check_any_text),
           REPEATS("exclude", json_validate_check_any_text), TAKES("all", check_switch))},
    {"PUT", "/v1/channels/{channel}/files/{path}", route_put_file, .access = ACCESS_WRITE,
     .body = BODY_BYTES, .duration = ROUTE_SLOW,
     QUERY(LABELLED, TAKES("executable", check_executable))},
    {"POST", "/v1/sessions", route_session_start, .access = ACCESS_WRITE, .body = BODY_JSON},
    {"GET", "/v1/sessions", .handle = route_sessions},
    {"GET", "/v1/channels/{channel}/session", .handle = route_session},
    {"POST", "/v1/channels/{channel}/session/stop", route_session_stop, .access = ACCESS_WRITE,
     QUERY(TAKES("id", ref_check))},
    {"GET", "/v1/channels/{channel}/session/ports/{port}", route_session_port,
     .access = ACCESS_WRITE, QUERY(TAKES("id", ref_check))},
    {"POST", "/v1/uploads", route_put_tar, .access = ACCESS_WRITE,
     .body = BODY_BYTES, .duration = ROUTE_SLOW},
    {"GET", "/v1/grants", route_grants, .duration = ROUTE_SLOW,
     QUERY(PAGED, TAKES("of", ref_check), TAKES("since", json_validate_check_any_text))},
    {"GET", "/v1/checkpoint", route_checkpoint, .duration = ROUTE_SLOW},
    {"GET", "/v1/key", .handle = route_key},
    {"GET", "/v1/signers", .handle = route_signers},
    {"GET", "/v1/openapi.yaml", .handle = route_openapi},
    {"GET", "/healthz", route_health, .access = ACCESS_OPEN},
    {"GET", "/metrics", route_metrics, .access = ACCESS_READ_ALL},

    {"POST", "/worker/{ref}/claim", route_claim, .access = ACCESS_WORKER, .body = BODY_JSON},
    {"GET", "/worker/{ref}/files", route_transfer_set, .access = ACCESS_WORKER, .streams = true},
    {"POST", "/worker/{ref}/update", route_update, .access = ACCESS_WORKER, .body = BODY_JSON},
    {"POST", "/worker/{ref}/result/{path}", route_result, .access = ACCESS_WORKER, .body = BODY_BYTES},
    {0},
};
/* clang-format on */

_Static_assert(COUNT_OF(routes) <= ROUTES_MAX, "raise ROUTES_MAX");

void route_match_free(struct route_match *match)
{
    buffer_free(&match->name);
    buffer_free(&match->path);
    buffer_free(&match->query);
    buffer_free(&match->allowed);
}

const char *route_match_query(const struct route_match *match, const char *name)
{
    for (const char *key, *value = NULL; (key = buffer_next_item(&match->query, value));) {
        value = buffer_next_item(&match->query, key);
        if (strcmp(key, name) == 0)
            return value;
    }
    return NULL;
}

int route_match_query_list(const struct route_match *match, const char *name, struct buffer *values,
                           struct error *err)
{
    for (const char *key, *value = NULL; (key = buffer_next_item(&match->query, value));) {
        value = buffer_next_item(&match->query, key);
        if (strcmp(key, name) == 0)
            buffer_append_item(values, value);
    }
    return buffer_check(values, err);
}

struct url_part {
    const char *start;
    size_t size;
};

/* `found` receives the name and the path, which are still escaped. */
static bool matches_pattern(const char *pattern, const char *at, struct url_part found[static 2])
{
    found[0] = found[1] = (struct url_part){"", 0};
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *at++)
                return false;
            continue;
        }
        bool rest = strcmp(pattern, "{path}") == 0;
        struct url_part *part = &found[found[0].size > 0];
        *part = (struct url_part){at, strcspn(at, rest ? "?" : "/?")};
        if (part->size == 0)
            return false;
        at += part->size;
        pattern = strchr(pattern, '}') + 1;
    }
    return *at == '\0' || *at == '?';
}

static int unescape(struct buffer *to, const char *text, size_t size, struct error *err)
{
    if (http_append_unescaped(to, text, size))
        return 0;
    return error_set(err, ERROR_INVALID, "the URL has a NUL, or a %% that is not written %%25");
}

static int read_parameter(struct route_match *match, char *pair, struct error *err)
{
    OWNED_BUFFER name = {0};
    OWNED_BUFFER value = {0};
    OWNED_BUFFER choices = {0};
    for (char *plus = pair; (plus = strchr(plus, '+'));)
        *plus = ' ';
    const char *key = strsep(&pair, "=");
    if (unescape(&name, key, strlen(key), err) < 0 ||
        unescape(&value, pair ?: "", strlen(pair ?: ""), err) < 0)
        return -1;
    const struct json_field *field = match->route->query;
    for (; field && field->key && strcmp(field->key, buffer_text(&name)) != 0; field++)
        buffer_printf(&choices, "%s%s", choices.size > 0 ? ", " : "", field->key);
    if (!field)
        return error_set(err, ERROR_INVALID, "this route takes none; leave out '%s'",
                         buffer_text(&name));
    if (!field->key)
        return json_validate_unknown_key(buffer_text(&name), &choices, err);
    if (!field->list && route_match_query(match, field->key))
        return error_set(err, ERROR_INVALID, "%s is given twice; keep one", field->key);
    buffer_append_item(&match->query, field->key);
    buffer_append_item(&match->query, buffer_text(&value));
    return field->check_text(buffer_text(&value), err) < 0 ? error_wrap(err, "%s", field->key)
                                                           : buffer_check(&match->query, err);
}

static int read_target(struct route_match *match, const char *target,
                       const struct url_part found[static 2], struct error *err)
{
    const char *pattern = match->route->pattern;
    if (unescape(&match->name, found[0].start, found[0].size, err) < 0 ||
        unescape(&match->path, found[1].start, found[1].size, err) < 0 ||
        (strstr(pattern, "{ref}") && ref_check(match->name.data, err) < 0) ||
        (strstr(pattern, "{channel}") && channel_check_name(match->name.data, err) < 0))
        return -1;
    OWNED_MEMORY char *query = strdup(target + strcspn(target, "?"));
    if (!query)
        return error_memory(err);
    for (char *pair, *rest = query + (*query == '?'); (pair = strsep(&rest, "&"));)
        if (*pair && read_parameter(match, pair, err) < 0)
            return error_wrap(err, "the query");
    return 0;
}

unsigned routes_match(const char *method, const char *target, struct route_match *match,
                      struct error *err)
{
    for (const struct route *route = routes; route->method; route++) {
        struct url_part found[2];
        bool reads = strcmp(route->method, "GET") == 0;
        if (!matches_pattern(route->pattern, target, found))
            continue;
        if (strcmp(method, route->method) == 0 || (reads && strcmp(method, "HEAD") == 0)) {
            match->route = route;
            return read_target(match, target, found, err) < 0 ? 400 : 0;
        }
        buffer_printf(&match->allowed, "%s%s%s", match->allowed.size > 0 ? ", " : "", route->method,
                      reads ? ", HEAD" : "");
    }
    if (match->allowed.size > 0) {
        error_record(err, ERROR_INVALID, "this path takes only %s", match->allowed.data);
        return 405;
    }
    error_record(err, ERROR_NOT_FOUND,
                 "there is no such route; /v1/openapi.yaml lists them, and a slash in a channel's "
                 "name is written %%2F");
    return 404;
}
