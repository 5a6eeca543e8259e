#include "base/http_client.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/env_var.h"
#include "base/json_text.h"
#include "base/libcurl.h"

enum {
    HEAD_BYTES = 128 * 1024,
    REFUSAL_BYTES = 1024 * 1024,
    ANSWER_BYTES = 16 * 1024 * 1024,
};

struct http {
    CURL *handle;
    char problem[CURL_ERROR_SIZE];
};

bool http_insecure_is_allowed(void)
{
    return strcmp(env_var_get(HTTP_INSECURE_VARIABLE) ?: "", "1") == 0;
}

int http_open(struct http **http, struct error *err)
{
    if (libcurl_load(err) < 0)
        return -1;
    *http = calloc(1, sizeof **http);
    return *http && ((*http)->handle = libcurl.easy_init()) ? 0 : error_memory(err);
}

void http_close(struct http **http)
{
    if (*http)
        libcurl.easy_cleanup((*http)->handle);
    free(TAKE(*http));
}

void http_call_free(struct http_call *call)
{
    buffer_free(&call->head);
    buffer_free(&call->answer);
    buffer_free(&call->refusal);
    json_decref(TAKE(call->refusal_json));
    buffer_free(&call->location);
}

bool http_succeeded(const struct http_call *call)
{
    return call->status >= 200 && call->status < 300;
}

json_t *http_answer_json(const struct http_call *call, size_t flags)
{
    return json_loadb(buffer_text(&call->answer), call->answer.size, flags, NULL);
}

const char *http_refusal_text(const struct http_call *call, const char *key)
{
    return value_text(call->refusal_json, key);
}

struct http_transfer {
    struct http *http;
    struct http_call *call;
    struct sink to;
    struct curl_slist *headers;
    char *json_text;
    bool stopped;          /* The sink failed, and has filled in `err`. */
    uint64_t cancel_at_ms; /* This is 0 until a cancellation is seen. */
    struct error *err;
};

/* Resets the handle too, so that it keeps no pointers to freed memory. */
static void transfer_free(struct http_transfer *transfer)
{
    libcurl.easy_reset(transfer->http->handle);
    libcurl.slist_free_all(transfer->headers);
    free(transfer->json_text);
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct buffer *head = &((struct http_transfer *)context)->call->head;
    size_t text = 0;
    while (text < size && line[text] && line[text] != '\r' && line[text] != '\n')
        text++;
    buffer_append(head, line, text);
    buffer_append_item(head, "");
    return head->size > HEAD_BYTES || head->failed ? 0 : size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct http_transfer *transfer = context;
    struct http_call *call = transfer->call;
    libcurl.easy_getinfo(transfer->http->handle, CURLINFO_RESPONSE_CODE, &call->status);
    if (http_succeeded(call)) {
        transfer->stopped = sink_write(&transfer->to, data, size, transfer->err) < 0;
        return transfer->stopped ? 0 : size;
    }
    buffer_append(&call->refusal, data, size);
    return call->refusal.size > REFUSAL_BYTES || call->refusal.failed ? 0 : size;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    struct http_transfer *transfer = context;
    if (!transfer->cancel_at_ms && io_is_ready(*transfer->call->cancel_fd))
        transfer->cancel_at_ms = clock_ms() + transfer->call->grace_s * UINT64_C(1000);
    return transfer->cancel_at_ms && clock_ms() >= transfer->cancel_at_ms;
}

static bool add_header(struct http_transfer *transfer, const char *prefix, const char *value)
{
    if (!value)
        return true;
    OWNED_BUFFER line = {0};
    buffer_printf(&line, "%s%s", prefix, value);
    struct curl_slist *longer =
        line.failed ? NULL : libcurl.slist_append(transfer->headers, line.data);
    transfer->headers = longer ?: transfer->headers;
    return longer;
}

static bool set_headers(struct http_transfer *transfer)
{
    const struct http_call *call = transfer->call;
    const struct buffer *lines = call->headers ?: &(struct buffer){0};
    const char *type = call->content_type ?: call->json ? "application/json" : NULL;
    bool added = !lines->failed && add_header(transfer, "Authorization: Bearer ", call->bearer) &&
                 add_header(transfer, "Authorization: Basic ", call->basic) &&
                 add_header(transfer, "Content-Type: ", type) &&
                 add_header(transfer, "", call->header);
    for (const char *line = NULL; added && (line = buffer_next_item(lines, line));)
        added = add_header(transfer, "", line);
    return added &&
           !libcurl.easy_setopt(transfer->http->handle, CURLOPT_HTTPHEADER, transfer->headers);
}

/* Unless the call names a key or an authority, this reads the same variables as net/proxy. */
static bool set_trust(CURL *handle, const struct http_call *call)
{
    if (call->pin)
        return !(libcurl.easy_setopt(handle, CURLOPT_PINNEDPUBLICKEY, call->pin) ||
                 libcurl.easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L) ||
                 libcurl.easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L) ||
                 libcurl.easy_setopt(handle, CURLOPT_CAINFO, NULL));
    if (call->authority) {
        struct curl_blob pem = {call->authority->data, call->authority->size, CURL_BLOB_COPY};
        return !(libcurl.easy_setopt(handle, CURLOPT_CAINFO_BLOB, &pem) ||
                 libcurl.easy_setopt(handle, CURLOPT_CAINFO, NULL) ||
                 libcurl.easy_setopt(handle, CURLOPT_CAPATH, NULL));
    }
    const char *bundle = env_var_get("CURL_CA_BUNDLE") ?: env_var_get("SSL_CERT_FILE");
    const char *folder = env_var_get("SSL_CERT_DIR");
    return !(bundle && libcurl.easy_setopt(handle, CURLOPT_CAINFO, bundle)) &&
           !(folder && libcurl.easy_setopt(handle, CURLOPT_CAPATH, folder));
}

static bool set_upload(CURL *handle, FILE *file)
{
    struct stat status;
    return !file ||
           !(fseek(file, 0, SEEK_SET) < 0 || fstat(fileno(file), &status) < 0 ||
             libcurl.easy_setopt(handle, CURLOPT_UPLOAD, 1L) ||
             libcurl.easy_setopt(handle, CURLOPT_READDATA, file) ||
             libcurl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)status.st_size));
}

static bool set_body(struct http_transfer *transfer)
{
    const struct http_call *call = transfer->call;
    CURL *handle = transfer->http->handle;
    if (call->json)
        return (transfer->json_text = json_dumps(call->json, JSON_COMPACT)) &&
               !libcurl.easy_setopt(handle, CURLOPT_POSTFIELDS, transfer->json_text);
    if (call->body)
        return !(call->body->failed ||
                 libcurl.easy_setopt(handle, CURLOPT_POSTFIELDS, buffer_text(call->body)) ||
                 libcurl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)call->body->size));
    return set_upload(handle, call->upload);
}

static bool set_options(struct http_transfer *transfer)
{
    const struct http_call *call = transfer->call;
    CURL *handle = transfer->http->handle;
    OWNED_BUFFER url = {0};
    buffer_printf(&url, "%s%s", call->url, call->path ?: "");
    return !(url.failed || libcurl.easy_setopt(handle, CURLOPT_URL, url.data) ||
             libcurl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https") ||
             libcurl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call->method) ||
             libcurl.easy_setopt(handle, CURLOPT_NOBODY,
                                 (long)(strcmp(call->method, "HEAD") == 0)) ||
             libcurl.easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, call->socket) ||
             libcurl.easy_setopt(handle, CURLOPT_PROXY, call->direct ? "" : NULL) ||
             libcurl.easy_setopt(handle, CURLOPT_USERAGENT, "outseal/" OUTSEAL_VERSION) ||
             libcurl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) ||
             libcurl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)call->stall_timeout_s) ||
             libcurl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)call->max_ms) ||
             libcurl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                                 call->waits ? 0L : (long)call->stall_timeout_s) ||
             libcurl.easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, (long)call->waits) ||
             libcurl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 100L) ||
             libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->http->problem) ||
             libcurl.easy_setopt(handle, CURLOPT_NOPROGRESS, (long)!call->cancel_fd) ||
             libcurl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress) ||
             libcurl.easy_setopt(handle, CURLOPT_XFERINFODATA, transfer) ||
             libcurl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header) ||
             libcurl.easy_setopt(handle, CURLOPT_HEADERDATA, transfer) ||
             libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body) ||
             libcurl.easy_setopt(handle, CURLOPT_WRITEDATA, transfer)) &&
           set_headers(transfer) && set_trust(handle, call) && set_body(transfer);
}

static int explain(const struct http *http, struct http_call *call, CURLcode code,
                   struct error *err)
{
    static const CURLcode transient[] = {CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT,
                                         CURLE_GOT_NOTHING,  CURLE_SEND_ERROR,
                                         CURLE_RECV_ERROR,   CURLE_HTTP2,
                                         CURLE_HTTP2_STREAM};
    for (size_t i = 0; i < COUNT_OF(transient); i++)
        if (code == transient[i])
            call->fault = HTTP_FAULT_TRANSIENT;
    if (code == CURLE_SSL_CONNECT_ERROR)
        call->fault = HTTP_FAULT_NOT_TLS;
    error_record(err, ERROR_SYSTEM, "%s",
                 code == CURLE_WRITE_ERROR ? "its answer is too long"
                 : http->problem[0]        ? http->problem
                                           : libcurl.easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION && call->authority)
        return error_advise(err, "give the authority that signed its certificate");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return error_advise(err, env_var_get("CURL_CA_BUNDLE")
                                     ? "if it has a private authority, set CURL_CA_BUNDLE to that"
                                     : "if it has a private authority, set SSL_CERT_FILE to that");
    long cause = 0;
    libcurl.easy_getinfo(http->handle, CURLINFO_OS_ERRNO, &cause);
    err->code = (int)cause;
    return -1;
}

int http_perform(struct http *http, struct http_call *call, struct error *err)
{
    OWNED(transfer_free)
    struct http_transfer transfer = {.http = http,
                                     .call = call,
                                     .to = call->to.write ? call->to
                                                          : http_answer_sink(&call->answer),
                                     .err = err};
    if (!set_options(&transfer))
        return error_set(err, ERROR_SYSTEM, "libcurl cannot be set up for this request");
    CURLcode code = libcurl.easy_perform(http->handle);
    if (transfer.stopped)
        return -1;
    if (code != CURLE_OK)
        return explain(http, call, code, err);
    const char *location = NULL;
    libcurl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &call->status);
    libcurl.easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &location);
    if (call->refusal.size > 0)
        call->refusal_json = json_loads(call->refusal.data, 0, NULL);
    buffer_printf(&call->location, "%s", location ?: "");
    return buffer_check(&call->location, err);
}

int http_connect(struct http *http, struct http_call *call, struct error *err)
{
    /* The handle is not reset afterwards, since it would then refuse to transfer. */
    struct http_transfer transfer = {.http = http, .call = call, .err = err};
    curl_socket_t socket = -1;
    if (!set_options(&transfer) || libcurl.easy_setopt(http->handle, CURLOPT_CONNECT_ONLY, 1L) ||
        libcurl.easy_setopt(http->handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1))
        return error_set(err, ERROR_SYSTEM, "libcurl cannot be set up for this request");
    CURLcode code = libcurl.easy_perform(http->handle);
    if (code != CURLE_OK)
        return explain(http, call, code, err);
    libcurl.easy_getinfo(http->handle, CURLINFO_ACTIVESOCKET, &socket);
    return socket < 0 ? error_set(err, ERROR_SYSTEM, "the connection was closed") : socket;
}

ssize_t http_transfer_bytes(void *http, bool sends, void *data, size_t size)
{
    CURL *handle = ((struct http *)http)->handle;
    size_t done = 0;
    CURLcode code = sends ? libcurl.easy_send(handle, data, size, &done)
                          : libcurl.easy_recv(handle, data, size, &done);
    errno = code == CURLE_AGAIN ? EAGAIN : ECONNRESET;
    return code == CURLE_OK ? (ssize_t)done : -1;
}

static int write_to_answer(void *answer, const void *data, size_t size, struct error *err)
{
    buffer_append(answer, data, size);
    if (((struct buffer *)answer)->size > ANSWER_BYTES)
        return error_set(err, ERROR_SYSTEM, "its answer is too long");
    return buffer_check(answer, err);
}

struct sink http_answer_sink(struct buffer *answer)
{
    return (struct sink){write_to_answer, answer};
}

const char *http_find_header(const struct buffer *head, const char *name, const char *after)
{
    size_t size = strlen(name);
    for (const char *line = after; (line = buffer_next_item(head, line));)
        if (strncasecmp(line, name, size) == 0 && line[size] == ':')
            return line + size + 1 + strspn(line + size + 1, " \t");
    return NULL;
}

void http_append_escaped(struct buffer *to, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        buffer_printf(to, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

bool http_append_unescaped(struct buffer *to, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char byte = text[i];
        if (byte == '%') {
            if (size - i < 3 || !isxdigit((uint8_t)text[i + 1]) || !isxdigit((uint8_t)text[i + 2]))
                return false;
            byte = (char)strtol((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (!byte)
            return false;
        buffer_append(to, &byte, 1);
    }
    return !to->failed;
}
