#include "broker/remote/connection.h"

#include <string.h>

#include "base/os/disk.h"
#include "base/os/temporary_file.h"
#include "net/egress/url.h"

#define UNIX_PREFIX "unix:"

enum {
    STALL_TIMEOUT_S = 60,
    /* The server verifies a bundle before it sends the first byte. */
    DOWNLOAD_STALL_TIMEOUT_S = 15 * 60,
};

static int read_url(struct remote *remote, struct error *err)
{
    struct url url;
    if (!url_is_http(remote->settings.address))
        return error_set(err, ERROR_INVALID,
                         "write a server as https://HOST[:PORT], http://HOST[:PORT] or unix:PATH");
    if (url_parse_prefix(remote->settings.address, &url, err) < 0)
        return error_wrap(err, "the server's URL");
    if (url_is_insecure(&url) && !http_insecure_is_allowed())
        return error_set(err, ERROR_REFUSED,
                         "%s is plain HTTP beyond the loopback, so the token and the files would "
                         "cross the network in the clear; use https://, or give --insecure-http",
                         remote->settings.address);
    url_append_base(&remote->base, &url);
    /* No proxy is used for plain HTTP, which the proxy could read, or for a server on a private or
     * loopback address. */
    remote->direct = !url.tls || host_is_private_address(&url.host) || host_is_loopback(&url.host);
    return 0;
}

int connection_open(struct remote *remote, struct error *err)
{
    const char *address = remote->settings.address;
    for (const char *at = remote->settings.token ?: ""; *at; at++)
        if (*at <= ' ' || *at > '~')
            return error_set(err, ERROR_INVALID,
                             "OUTSEAL_TOKEN is not a token; set it to the one word that 'outseal "
                             "token create' printed");
    if (strncasecmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0) {
        remote->socket = address + strlen(UNIX_PREFIX);
        remote->socket += strncmp(remote->socket, "///", 3) == 0 ? 2 : 0;
        remote->direct = true;
        buffer_printf(&remote->base, "http://localhost");
    } else if (read_url(remote, err) < 0) {
        return -1;
    }
    return buffer_check(&remote->base, err) < 0 ? -1 : http_open(&remote->http, err);
}

static int explain_refusal(const struct remote *remote, const struct http_call *call,
                           struct error *err)
{
    static const struct {
        long status;
        enum error_kind kind;
    } kinds[] = {{400, ERROR_INVALID},   {401, ERROR_DENIED},   {403, ERROR_DENIED},
                 {404, ERROR_NOT_FOUND}, {409, ERROR_CONFLICT}, {413, ERROR_INVALID},
                 {422, ERROR_INVALID},   {429, ERROR_BUSY},     {503, ERROR_REFUSED}};

    const char *detail = http_refusal_text(call, "detail");
    if (!detail[0])
        return error_set(err, ERROR_SYSTEM,
                         "%s answered %ld, and not as Outseal does; check the URL",
                         remote->settings.address, call->status);
    enum error_kind kind =
        strcmp(http_refusal_text(call, "code"), "damaged") == 0 ? ERROR_DAMAGED : ERROR_SYSTEM;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        kind = kinds[i].status == call->status ? kinds[i].kind : kind;
    return error_set(err, kind, "%s%s", detail, call->status == 401 ? "; set OUTSEAL_TOKEN" : "");
}

int connection_call(struct remote *remote, struct http_call *call, const char *target,
                    const char *header, struct error *err)
{
    call->url = remote->base.data;
    call->path = target;
    call->bearer = remote->settings.token;
    call->header = header;
    if (call->body || call->upload)
        call->content_type = call->body ? "application/json" : "application/x-tar";
    call->socket = remote->socket;
    call->direct = remote->direct;
    call->stall_timeout_s = call->stall_timeout_s ?: STALL_TIMEOUT_S;
    if (http_perform(remote->http, call, err) < 0)
        return error_wrap(err, "the server at %s", remote->settings.address);
    return http_succeeded(call) ? 0 : explain_refusal(remote, call, err);
}

int connection_get_json(struct remote *remote, const char *target, json_t **answer,
                        struct error *err)
{
    OWNED_CALL call = {.method = "GET"};
    if (connection_call(remote, &call, target, NULL, err) < 0)
        return -1;
    *answer = http_answer_json(&call, JSON_ALLOW_NUL);
    return *answer ? 0 : connection_distrust("its answer is not JSON", err);
}

int connection_download(struct remote *remote, const struct buffer *target, struct error *err)
{
    OWNED_FD file = temporary_file_open(err);
    OWNED_CALL call = {
        .method = "GET", .stall_timeout_s = DOWNLOAD_STALL_TIMEOUT_S, .to = disk_sink(&file)};
    if (file < 0 || buffer_check(target, err) < 0 ||
        connection_call(remote, &call, target->data, NULL, err) < 0)
        return -1;
    return lseek(file, 0, SEEK_SET) < 0 ? error_errno(err, errno, "cannot read") : fd_take(&file);
}

void connection_append(struct buffer *target, const char *before, const char *text)
{
    buffer_printf(target, "%s", before);
    http_append_escaped(target, text);
}

int connection_distrust(const char *how, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "the server is not to be believed: %s", how);
}
