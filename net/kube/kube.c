#include "net/kube/kube.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/env_var.h"
#include "base/text.h"
#include "net/egress/url.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

enum {
    FILE_BYTES = 1024 * 1024,
    NAME_BYTES = 253,
    PATH_BYTES = 1024,
};

/* A failure is always ERROR_REFUSED, so that a missing file is not mistaken for a 404. */
static int read_text(const char *path, struct buffer *text, struct error *err)
{
    if (io_read_file(AT_FDCWD, path, FILE_BYTES, text, err) == 0) {
        if (text_require_utf8(text, err) == 0 && text_trim_lines(text, err) == 0)
            return 0;
        error_record_context(err, "%s", path);
    }
    err->kind = ERROR_REFUSED;
    return -1;
}

static int read_authority(const char *path, struct buffer *pem, struct error *err)
{
    if (read_text(path, pem, err) < 0)
        return error_wrap(err, "the authority of Kubernetes");
    if (!strstr(buffer_text(pem), "-----BEGIN "))
        return error_set(err, ERROR_INVALID,
                         "%s is not in PEM form; if it is from a kubeconfig, undo its base64",
                         path);
    return 0;
}

static int read_word(const char *path, struct buffer *word, struct error *err)
{
    if (read_text(path, word, err) < 0)
        return -1;
    size_t size = 0;
    while (size < word->size && word->data[size] > ' ' && word->data[size] <= '~')
        size++;
    if (size == 0 || size + 1 < word->size)
        return error_set(err, ERROR_INVALID, "%s must hold one word, and nothing else", path);
    buffer_truncate(word, size);
    return 0;
}

int kube_check_name(const char *name, struct error *err)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.");
    if (size > 0 && size <= NAME_BYTES && !name[size] && !strchr("-.", name[0]))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "'%s' is not a name in Kubernetes; use small letters, digits and -", name);
}

static int find_server(struct kube *kube, const char *given, struct error *err)
{
    const char *host = env_var_get("KUBERNETES_SERVICE_HOST");
    const char *port = env_var_get("KUBERNETES_SERVICE_PORT") ?: "443";
    OWNED_BUFFER own = {0};
    struct url url;
    if (!given && !host)
        return error_set(err, ERROR_INVALID,
                         "this is not a pod; name the cluster with --kube-api, --kube-token-file "
                         "and --kube-ca");
    if (!given)
        buffer_printf(&own, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    if (buffer_check(&own, err) < 0 || url_parse_prefix(given ?: own.data, &url, err) < 0)
        return error_wrap(err, given ? "--kube-api" : "KUBERNETES_SERVICE_HOST");
    if (!url.tls)
        return error_set(err, ERROR_INVALID, "--kube-api would be sent a token; use https://");
    url_append_base(&kube->url, &url);
    return buffer_check(&kube->url, err);
}

/* A pod's host name is the pod's own name, unless its spec sets another. */
static int find_own_pod(struct buffer *pod, struct error *err)
{
    char name[HOST_NAME_MAX + 1];
    if (gethostname(name, sizeof name) < 0)
        return error_errno(err, errno, "cannot read this pod's name");
    if (read_word(SERVICE_ACCOUNT "namespace", pod, err) < 0)
        return -1;
    buffer_printf(pod, "/%s", name);
    return buffer_check(pod, err);
}

int kube_open(struct kube *kube, const struct kube_settings *settings, struct error *err)
{
    kube->token_file = settings->token_file ?: SERVICE_ACCOUNT "token";
    kube->authority = settings->authority ?: settings->url ? NULL : SERVICE_ACCOUNT "ca.crt";
    if (find_server(kube, settings->url, err) < 0)
        return -1;
    if (settings->url && !settings->token_file)
        return error_set(err, ERROR_INVALID, "--kube-api needs --kube-token-file too");
    if (settings->namespace)
        buffer_printf(&kube->namespace, "%s", settings->namespace);
    else if (read_word(SERVICE_ACCOUNT "namespace", &kube->namespace, err) < 0)
        return error_set(err, ERROR_INVALID, "say where the Jobs are to be, with --namespace");
    if (buffer_check(&kube->namespace, err) < 0 || kube_check_name(kube->namespace.data, err) < 0)
        return error_wrap(err, "--namespace");
    return settings->url || settings->token_file ? 0 : find_own_pod(&kube->own_pod, err);
}

void kube_close(struct kube *kube)
{
    buffer_free(&kube->url);
    buffer_free(&kube->namespace);
    buffer_free(&kube->own_pod);
}

/* A quota that is used up, or is being updated for another request, soon has room again. A new
 * quota refuses everything until its controller has counted what is in use. */
static enum error_kind kind_of(long code, const char *reason, const char *message)
{
    if (code == 404)
        return ERROR_NOT_FOUND;
    if (code == 409 && strcmp(reason, "AlreadyExists") == 0)
        return ERROR_CONFLICT;
    bool transient = code == 409 || code == 429 || code >= 500 ||
                     strstr(message, "exceeded quota") ||
                     strcasestr(message, "status unknown for quota");
    return transient ? ERROR_BUSY : ERROR_REFUSED;
}

static int explain_refusal(const struct kube *kube, const struct http_call *call, struct error *err)
{
    const char *message = http_refusal_text(call, "message");
    enum error_kind kind = kind_of(call->status, http_refusal_text(call, "reason"), message);
    if (!message[0])
        return error_set(err, kind, "%s answered %ld, and not as Kubernetes does", kube->url.data,
                         call->status);
    if (call->status == 401)
        return error_set(err, kind, "Kubernetes does not know the token in %s; renew it",
                         kube->token_file);
    return error_set(err, kind, "Kubernetes says: %s", message);
}

int kube_call(const struct kube *kube, struct http *http, const struct kube_request *request,
              struct error *err, const char *format, ...)
{
    char path[PATH_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    OWNED_BUFFER url = {0};
    OWNED_BUFFER token = {0};
    OWNED_BUFFER authority = {0};
    buffer_printf(&url, "%s/%s/namespaces/%s/%s", kube->url.data, request->group,
                  kube->namespace.data, path);
    if (buffer_check(&url, err) < 0)
        return -1;
    if (read_word(kube->token_file, &token, err) < 0)
        return error_wrap(err, "the token for Kubernetes");
    if (kube->authority && read_authority(kube->authority, &authority, err) < 0)
        return -1;

    OWNED_CALL call = {.method = request->method,
                       .url = url.data,
                       .direct = true,
                       .bearer = token.data,
                       .header = "Accept: application/json",
                       .json = request->body,
                       .authority = kube->authority ? &authority : NULL,
                       .cancel_fd = request->cancel_fd,
                       .max_ms =
                           request->waits_for_webhooks ? KUBE_WEBHOOK_TIMEOUT_MS : KUBE_TIMEOUT_MS};
    if (http_perform(http, &call, err) < 0) {
        err->kind = ERROR_BUSY;
        return error_wrap(err, "Kubernetes at %s", kube->url.data);
    }
    if (!http_succeeded(&call))
        return explain_refusal(kube, &call, err);
    if (request->answer && !(*request->answer = http_answer_json(&call, 0)))
        return error_set(err, ERROR_REFUSED, "%s did not answer in JSON, as Kubernetes does",
                         kube->url.data);
    return 0;
}
