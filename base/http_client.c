#include "base/http_client.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/env_var.h"

enum {
    HEAD_BYTES = 128 * 1024,
    REFUSAL_BYTES = 1024 * 1024,
    KEPT_BYTES = 16 * 1024 * 1024,
};

/* clang-format off */
#define EACH_FUNCTION(DO) \
    DO(global_init) DO(easy_init) DO(easy_cleanup) DO(easy_reset) DO(easy_setopt) \
    DO(easy_perform) DO(easy_getinfo) DO(easy_strerror) DO(slist_append) DO(slist_free_all)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(curl_##name) *name;
    EACH_FUNCTION(DECLARE)
    bool loaded;
} curl;

struct http {
    CURL *handle;
    char problem[CURL_ERROR_SIZE];
};

static void load(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool found = library;
#define FIND(name) found = found && (*(void **)&curl.name = dlsym(library, "curl_" #name));
    EACH_FUNCTION(FIND)
    curl.loaded = found && curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

bool http_insecure_is_allowed(void)
{
    return strcmp(env_var_get(HTTP_INSECURE_VARIABLE) ?: "", "1") == 0;
}

int http_open(struct http **http, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!curl.loaded)
        return error_set(err, ERROR_REFUSED, "cannot load libcurl.so.4; install libcurl");
    *http = calloc(1, sizeof **http);
    return *http && ((*http)->handle = curl.easy_init()) ? 0 : error_memory(err);
}

void http_close(struct http **http)
{
    if (*http)
        curl.easy_cleanup((*http)->handle);
    free(TAKE(*http));
}

void http_call_free(struct http_call *call)
{
    buffer_free(&call->head);
    buffer_free(&call->refusal);
    buffer_free(&call->location);
}

bool http_succeeded(const struct http_call *call)
{
    return call->status >= 200 && call->status < 300;
}

struct exchange {
    struct http *http;
    struct http_call *call;
    struct curl_slist *headers;
    bool stopped;     /* by a callback, for the reason in `err` */
    uint64_t give_up; /* when to, once it is cancelled */
    struct error *err;
};

/* The handle must not keep pointers to what is gone. */
static void exchange_free(struct exchange *exchange)
{
    curl.easy_reset(exchange->http->handle);
    curl.slist_free_all(exchange->headers);
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct buffer *head = &((struct exchange *)context)->call->head;
    size_t text = 0;
    while (text < size && line[text] && line[text] != '\r' && line[text] != '\n')
        text++;
    buffer_append(head, line, text);
    buffer_append_item(head, "");
    return head->size > HEAD_BYTES || head->failed ? 0 : size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    struct http_call *call = exchange->call;
    curl.easy_getinfo(exchange->http->handle, CURLINFO_RESPONSE_CODE, &call->status);
    if (http_succeeded(call)) {
        exchange->stopped = sink_write(&call->to, data, size, exchange->err) < 0;
        return exchange->stopped ? 0 : size;
    }
    buffer_append(&call->refusal, data, size);
    return call->refusal.size > REFUSAL_BYTES || call->refusal.failed ? 0 : size;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    struct exchange *exchange = context;
    if (!exchange->give_up && io_is_ready(*exchange->call->cancel_fd))
        exchange->give_up = clock_ms() + exchange->call->grace_s * UINT64_C(1000);
    return exchange->give_up && clock_ms() >= exchange->give_up;
}

static bool set_headers(struct exchange *exchange)
{
    const struct buffer *lines = exchange->call->headers ?: &(struct buffer){0};
    for (const char *line = NULL; (line = buffer_next_item(lines, line));) {
        struct curl_slist *longer = curl.slist_append(exchange->headers, line);
        if (!longer)
            return false;
        exchange->headers = longer;
    }
    return !lines->failed &&
           !curl.easy_setopt(exchange->http->handle, CURLOPT_HTTPHEADER, exchange->headers);
}

/* Unless the call says, from the same variables as the network helper. */
static bool set_trust(CURL *handle, const struct http_call *call)
{
    if (call->pin)
        return !(curl.easy_setopt(handle, CURLOPT_PINNEDPUBLICKEY, call->pin) ||
                 curl.easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L) ||
                 curl.easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L) ||
                 curl.easy_setopt(handle, CURLOPT_CAINFO, NULL));
    if (call->authority) {
        struct curl_blob pem = {call->authority->data, call->authority->size, CURL_BLOB_COPY};
        return !(curl.easy_setopt(handle, CURLOPT_CAINFO_BLOB, &pem) ||
                 curl.easy_setopt(handle, CURLOPT_CAINFO, NULL) ||
                 curl.easy_setopt(handle, CURLOPT_CAPATH, NULL));
    }
    const char *bundle = env_var_get("CURL_CA_BUNDLE") ?: env_var_get("SSL_CERT_FILE");
    const char *folder = env_var_get("SSL_CERT_DIR");
    return !(bundle && curl.easy_setopt(handle, CURLOPT_CAINFO, bundle)) &&
           !(folder && curl.easy_setopt(handle, CURLOPT_CAPATH, folder));
}

static bool set_body(CURL *handle, const struct buffer *body)
{
    return !body ||
           !(body->failed || curl.easy_setopt(handle, CURLOPT_POSTFIELDS, buffer_text(body)) ||
             curl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)body->size));
}

static bool set_upload(CURL *handle, FILE *file)
{
    struct stat status;
    return !file ||
           !(fseek(file, 0, SEEK_SET) < 0 || fstat(fileno(file), &status) < 0 ||
             curl.easy_setopt(handle, CURLOPT_UPLOAD, 1L) ||
             curl.easy_setopt(handle, CURLOPT_READDATA, file) ||
             curl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)status.st_size));
}

static bool set_options(struct exchange *exchange)
{
    const struct http_call *call = exchange->call;
    CURL *handle = exchange->http->handle;
    return !(curl.easy_setopt(handle, CURLOPT_URL, call->url) ||
             curl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https") ||
             curl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call->method) ||
             curl.easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, call->socket) ||
             curl.easy_setopt(handle, CURLOPT_PROXY, call->direct ? "" : NULL) ||
             curl.easy_setopt(handle, CURLOPT_USERAGENT, "outseal/" OUTSEAL_VERSION) ||
             curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) ||
             curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)call->patience_s) ||
             curl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)call->most_ms) ||
             curl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                              call->waits ? 0L : (long)call->patience_s) ||
             curl.easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, (long)call->waits) ||
             curl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 100L) ||
             curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, exchange->http->problem) ||
             curl.easy_setopt(handle, CURLOPT_NOPROGRESS, (long)!call->cancel_fd) ||
             curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress) ||
             curl.easy_setopt(handle, CURLOPT_XFERINFODATA, exchange) ||
             curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header) ||
             curl.easy_setopt(handle, CURLOPT_HEADERDATA, exchange) ||
             curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body) ||
             curl.easy_setopt(handle, CURLOPT_WRITEDATA, exchange)) &&
           set_headers(exchange) && set_trust(handle, call) && set_body(handle, call->body) &&
           set_upload(handle, call->upload);
}

static int explain(const struct http *http, struct http_call *call, CURLcode code,
                   struct error *err)
{
    static const CURLcode passing[] = {CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT,
                                       CURLE_GOT_NOTHING,  CURLE_SEND_ERROR,
                                       CURLE_RECV_ERROR,   CURLE_HTTP2,
                                       CURLE_HTTP2_STREAM};
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        if (code == passing[i])
            call->fault = HTTP_FAULT_PASSING;
    if (code == CURLE_SSL_CONNECT_ERROR)
        call->fault = HTTP_FAULT_NOT_TLS;
    error_record(err, ERROR_SYSTEM, "%s",
                 code == CURLE_WRITE_ERROR ? "its answer is too long"
                 : http->problem[0]        ? http->problem
                                           : curl.easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION && call->authority)
        return error_advise(err, "give the authority that signed its certificate");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return error_advise(err, env_var_get("CURL_CA_BUNDLE")
                                     ? "if it has a private authority, set CURL_CA_BUNDLE to that"
                                     : "if it has a private authority, set SSL_CERT_FILE to that");
    long cause = 0;
    curl.easy_getinfo(http->handle, CURLINFO_OS_ERRNO, &cause);
    err->code = (int)cause;
    return -1;
}

int http_perform(struct http *http, struct http_call *call, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = {http, call, .err = err};
    if (!set_options(&exchange))
        return error_set(err, ERROR_SYSTEM, "libcurl cannot be set up for this request");
    CURLcode code = curl.easy_perform(http->handle);
    if (exchange.stopped)
        return -1;
    if (code != CURLE_OK)
        return explain(http, call, code, err);
    const char *location = NULL;
    curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &call->status);
    curl.easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &location);
    buffer_printf(&call->location, "%s", location ?: "");
    return buffer_check(&call->location, err);
}

static int keep(void *answer, const void *data, size_t size, struct error *err)
{
    buffer_append(answer, data, size);
    if (((struct buffer *)answer)->size > KEPT_BYTES)
        return error_set(err, ERROR_SYSTEM, "its answer is too long");
    return buffer_check(answer, err);
}

struct sink http_keep_in(struct buffer *answer)
{
    return (struct sink){keep, answer};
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
