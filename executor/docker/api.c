#include "executor/docker/api.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/env_var.h"

#define DEFAULT_ADDRESS "unix:///var/run/docker.sock"

/* These are minor versions of API 1.x. Every field that Outseal sends means the same in all of
 * them. */
enum {
    OLDEST_VERSION = 41,
    NEWEST_VERSION = 52,
};

enum {
    BRIEF_TIMEOUT_S = 2,
    PING_TIMEOUT_S = 10,
    TIMEOUT_S = 120,
    CREATION_GRACE_S = 12,
};

void api_close(struct docker_api *api)
{
    http_close(&api->http);
    buffer_free(&api->address);
    buffer_free(&api->prefix);
}

struct api_filter api_filter(const char *key, const char *value, const char *other_key,
                             const char *other_value)
{
    /* The encoded text is {"KEY":["VALUE"],"KEY":["VALUE"]}. */
    struct api_filter filter;
    snprintf(filter.text, sizeof filter.text,
             "filters=%%7B%%22%s%%22:%%5B%%22%s%%22%%5D,%%22%s%%22:%%5B%%22%s%%22%%5D%%7D", key,
             value, other_key, other_value);
    return filter;
}

static int read_address(struct docker_api *api, struct error *err)
{
    const char *address = api->address.data;
    if (strncasecmp(address, "unix://", strlen("unix://")) == 0 || address[0] == '/') {
        api->socket = address + (address[0] == '/' ? 0 : strlen("unix://"));
        buffer_printf(&api->prefix, "http://docker");
    } else if (strncasecmp(address, "tcp://", strlen("tcp://")) == 0 &&
               !env_var_get("DOCKER_TLS_VERIFY")) {
        const char *host = address + strlen("tcp://");
        buffer_printf(&api->prefix, "http://%.*s", (int)strcspn(host, "/"), host);
    } else {
        return error_set(err, ERROR_INVALID,
                         "the daemon must share this host's files, so %s%s will not do; set "
                         "DOCKER_HOST to unix:///PATH",
                         address, env_var_get("DOCKER_TLS_VERIFY") ? " with TLS" : "");
    }
    return buffer_check(&api->prefix, err);
}

static int perform(struct docker_api *api, struct http_call *call, struct error *err)
{
    call->url = api->prefix.data;
    call->socket = api->socket;
    call->direct = true;
    call->stall_timeout_s = api->brief ? BRIEF_TIMEOUT_S : api->timeout_s;
    call->cancel_fd = api->cancel_fd;
    api->status = 0;
    if (http_perform(api->http, call, err) < 0)
        return error_set(err, ERROR_REFUSED, "cannot reach the Docker daemon at %s (%s); %s",
                         api->address.data, err->code ? strerror(err->code) : err->message,
                         err->code == EACCES ? "get the right to use its socket"
                                             : "start it, or set DOCKER_HOST");
    api->status = call->status;
    if (http_succeeded(call))
        return 0;
    return error_set(err, ERROR_REFUSED, "the Docker daemon answered %ld: %s", call->status,
                     http_refusal_text(call, "message"));
}

static int agree_on_version(struct docker_api *api, struct error *err)
{
    OWNED_CALL call = {.method = "GET", .path = "/_ping"};
    api->timeout_s = PING_TIMEOUT_S;
    if (perform(api, &call, err) < 0)
        return -1;
    const char *offered = http_find_header(&call.head, "Api-Version", NULL) ?: "";
    long version = strncmp(offered, "1.", 2) == 0 ? strtol(offered + 2, NULL, 10) : 0;
    if (version < OLDEST_VERSION)
        return error_set(err, ERROR_REFUSED,
                         "%s does not speak version 1.%d of the Engine API; use Docker 20.10, "
                         "Podman 4.3 or newer",
                         api->address.data, OLDEST_VERSION);
    api->podman = http_find_header(&call.head, "Libpod-Api-Version", NULL);
    api->timeout_s = TIMEOUT_S;
    buffer_printf(&api->prefix, "/v1.%ld", version < NEWEST_VERSION ? version : NEWEST_VERSION);
    return buffer_check(&api->prefix, err);
}

int api_open(struct docker_api *api, const char *address, struct error *err)
{
    buffer_printf(&api->address, "%s", address ?: env_var_get("DOCKER_HOST") ?: DEFAULT_ADDRESS);
    if (buffer_check(&api->address, err) < 0 || read_address(api, err) < 0 ||
        http_open(&api->http, err) < 0)
        return -1;
    return agree_on_version(api, err);
}

int api_call(struct docker_api *api, const char *method, json_t *body, json_t **answer,
             struct error *err, const char *path, ...)
{
    char target[1024];
    va_list args;
    va_start(args, path);
    vsnprintf(target, sizeof target, path, args);
    va_end(args);

    json_auto_t *json = body;
    bool posts = strcmp(method, "POST") == 0;
    OWNED_CALL call = {.method = method,
                       .path = target,
                       .content_type = "application/json",
                       .header = "Expect:",
                       .json = json,
                       .body = posts ? &(struct buffer){0} : NULL};
    /* The daemon finishes a creation even if the broker hangs up, possibly after the cleanup has
     * found nothing to remove. So a cancelled creation is given time to finish. */
    call.grace_s = posts && strstr(target, "/create") ? CREATION_GRACE_S : 0;
    if (perform(api, &call, err) < 0)
        return -1;
    if (answer && call.answer.size > 0 &&
        !(*answer = http_answer_json(&call, JSON_DISABLE_EOF_CHECK)))
        return error_set(err, ERROR_SYSTEM, "the Docker daemon's answer is not JSON");
    return 0;
}

int api_download(struct docker_api *api, const char *path, struct sink to, struct error *err)
{
    OWNED_CALL call = {.method = "GET", .path = path, .to = to};
    return perform(api, &call, err);
}
