#include "net/proxy/transfer.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "base/http_client.h"
#include "base/secret_mask.h"

enum {
    HEAD_BYTES = 128 * 1024,
    REDIRECT_BODY_BYTES = 1024 * 1024,
    BATCH_BYTES = 112 * 1024,
    POLL_MS = 1000,
};

struct transfer_progress {
    struct transfer *transfer;
    struct connector *connector;
    struct connection_log *log;
    struct curl_slist *headers;
    bool head_done;
    size_t uploaded; /* This counts the bytes of the transfer's `upload` that have been sent. */
    uint64_t body_size;
    struct buffer batch; /* These bytes of the body have arrived, and have not been passed on. */
    struct masker masker;
    SHA256_CTX body_hash;
    bool stopped; /* A callback failed, and has filled in `err`. */
    struct error *err;
};

static void progress_free(struct transfer_progress *progress)
{
    libcurl.slist_free_all(progress->headers);
    buffer_free(&progress->batch);
    masker_free(&progress->masker);
}

void transfer_free(struct transfer *transfer)
{
    buffer_free(&transfer->head);
}

void transfer_add_header(struct buffer *lines, const char *name, const char *value)
{
    /* libcurl spells a header with an empty value as "NAME;". */
    buffer_printf(lines, "%s%s", name, value[0] ? ": " : ";");
    buffer_append_item(lines, value);
}

static const struct buffer *masked_values(const struct transfer *transfer)
{
    static const struct buffer none;
    return transfer->masked ?: &none;
}

bool transfer_masks(const struct transfer *transfer)
{
    return masked_values(transfer)->size > 0;
}

void transfer_append_masked(const struct transfer *transfer, struct buffer *to, const char *text)
{
    mask_append(masked_values(transfer), to, text);
}

const char *transfer_header(const struct transfer *transfer, const char *name)
{
    return http_find_header(&transfer->head, name, NULL);
}

static int on_connected(void *context, char *address, char *own, int port, int own_port)
{
    struct transfer_progress *progress = context;
    const struct transfer *transfer = progress->transfer;
    connector_note_peer(progress->connector, address);
    progress->log->sent +=
        strlen(transfer->method) + strlen(transfer->url->target) + transfer->headers->size;
    return CURL_PREREQFUNC_OK;
}

static ssize_t read_upload(struct transfer_progress *progress, char *to, size_t room)
{
    const struct buffer *upload = progress->transfer->upload;
    if (!upload)
        return client_read_body(progress->connector->client, to, room);
    size_t left = upload->size - progress->uploaded;
    size_t size = left < room ? left : room;
    memcpy(to, upload->data + progress->uploaded, size);
    progress->uploaded += size;
    return (ssize_t)size;
}

static size_t on_upload(char *to, size_t one, size_t room, void *context)
{
    struct transfer_progress *progress = context;
    ssize_t got = read_upload(progress, to, room);
    progress->stopped = got < 0;
    if (got < 0) {
        error_record(progress->err, ERROR_INVALID, "the request's body is cut short or malformed");
        return CURL_READFUNC_ABORT;
    }
    progress->log->sent += (size_t)got;
    return (size_t)got;
}

static int end_head(struct transfer_progress *progress, struct error *err)
{
    struct transfer *transfer = progress->transfer;
    libcurl.easy_getinfo(progress->connector->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    long status = transfer->status;
    if (status < 200) {
        buffer_truncate(&transfer->head, 0);
        return 0;
    }
    progress->head_done = true;
    connection_log_set(progress->log, "status", json_integer(status));
    transfer->redirected = transfer->intercepts_redirects &&
                           transfer_header(transfer, "Location") &&
                           ((status >= 301 && status <= 303) || status == 307 || status == 308);
    if (buffer_check(&transfer->head, err) < 0)
        return -1;
    return transfer->redirected ? 0 : transfer->on_head(transfer->context, transfer, err);
}

static int take_header(struct transfer_progress *progress, const char *line, size_t size,
                       struct error *err)
{
    struct buffer *head = &progress->transfer->head;
    size_t text = 0;
    while (text < size && line[text] && line[text] != '\r' && line[text] != '\n')
        text++;
    if (head->size > HEAD_BYTES)
        return error_set(err, ERROR_SYSTEM, "the response's head is too long");
    if (text == 0)
        return end_head(progress, err);
    buffer_append(head, line, text);
    buffer_append_item(head, "");
    return 0;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct transfer_progress *progress = context;
    progress->log->received += size;
    /* A header that comes after the head is a trailer, and is dropped. */
    progress->stopped =
        !progress->head_done && take_header(progress, line, size, progress->err) < 0;
    return progress->stopped ? 0 : size;
}

static int pass_masked(void *context, const void *data, size_t size, struct error *err)
{
    struct transfer_progress *progress = context;
    const struct transfer *transfer = progress->transfer;
    SHA256_Update(&progress->body_hash, data, size);
    return transfer->redirected ? 0 : sink_write(&transfer->body, data, size, err);
}

static int pass_batch(struct transfer_progress *progress, struct error *err)
{
    struct sink masker = masker_sink(&progress->masker);
    struct buffer *batch = &progress->batch;
    if (buffer_check(batch, err) < 0 || sink_write(&masker, batch->data, batch->size, err) < 0)
        return -1;
    buffer_truncate(batch, 0);
    return 0;
}

static int take_body(struct transfer_progress *progress, const char *data, size_t size,
                     struct error *err)
{
    const struct transfer *transfer = progress->transfer;
    progress->body_size += size;
    if (!progress->head_done || (transfer->redirected && progress->body_size > REDIRECT_BODY_BYTES))
        return error_set(err, ERROR_SYSTEM, "the response is malformed");
    buffer_append(&progress->batch, data, size);
    return progress->batch.size < BATCH_BYTES ? 0 : pass_batch(progress, err);
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct transfer_progress *progress = context;
    progress->log->received += size;
    progress->stopped = take_body(progress, data, size, progress->err) < 0;
    return progress->stopped ? 0 : size;
}

static bool add_header(struct transfer_progress *progress, const char *line)
{
    struct curl_slist *longer = libcurl.slist_append(progress->headers, line);
    progress->headers = longer ?: progress->headers;
    return longer;
}

static bool set_headers(struct transfer_progress *progress)
{
    const struct buffer *lines = progress->transfer->headers;
    bool added = !lines->failed;
    for (const char *line = NULL; added && (line = buffer_next_item(lines, line));)
        added = add_header(progress, line);
    /* Headers with no value only keep libcurl from adding its own. */
    return added && add_header(progress, "Accept:") && add_header(progress, "Expect:") &&
           !libcurl.easy_setopt(progress->connector->curl, CURLOPT_HTTPHEADER, progress->headers);
}

static bool set_body(CURL *curl, const struct transfer *transfer,
                     const struct http_request *request)
{
    curl_off_t size = transfer->upload   ? (curl_off_t)transfer->upload->size
                      : request->chunked ? -1
                                         : (curl_off_t)request->length;
    return !(libcurl.easy_setopt(curl, CURLOPT_UPLOAD, 1L) ||
             libcurl.easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, size));
}

static bool set_options(struct transfer_progress *progress)
{
    const struct transfer *transfer = progress->transfer;
    const struct client *client = progress->connector->client;
    CURL *curl = progress->connector->curl;
    bool head = strcmp(transfer->method, "HEAD") == 0;
    bool get = strcmp(transfer->method, "GET") == 0;
    bool uploads = client && client->request.has_body && !head && (!get || !client->body_done);
    /* If a reused connection turns out to be dead, libcurl sends the request again. So only a
     * request that is safe to repeat may reuse a connection. */
    bool repeatable = (head || get) && !uploads;
    return !(libcurl.easy_setopt(curl, CURLOPT_NOBODY, (long)head) ||
             libcurl.easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)!repeatable) ||
             libcurl.easy_setopt(curl, CURLOPT_CUSTOMREQUEST, transfer->method) ||
             libcurl.easy_setopt(curl, CURLOPT_ACCEPT_ENCODING,
                                 transfer_masks(transfer) ? "identity" : NULL) ||
             libcurl.easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)transfer->timeout_ms) ||
             libcurl.easy_setopt(curl, CURLOPT_PREREQFUNCTION, on_connected) ||
             libcurl.easy_setopt(curl, CURLOPT_PREREQDATA, progress) ||
             libcurl.easy_setopt(curl, CURLOPT_READFUNCTION, on_upload) ||
             libcurl.easy_setopt(curl, CURLOPT_READDATA, progress) ||
             libcurl.easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header) ||
             libcurl.easy_setopt(curl, CURLOPT_HEADERDATA, progress) ||
             libcurl.easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body) ||
             libcurl.easy_setopt(curl, CURLOPT_WRITEDATA, progress)) &&
           set_headers(progress) && (!uploads || set_body(curl, transfer, &client->request));
}

static bool set_login(CURL *curl, const struct url *url)
{
    if (!url->login[0])
        return true;
    char *plain = libcurl.easy_unescape(curl, url->login, 0, NULL);
    bool set = plain && !libcurl.easy_setopt(curl, CURLOPT_USERPWD, plain);
    libcurl.free(plain);
    return set;
}

static void note_digest(struct transfer_progress *progress)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];
    SHA256_Final(digest, &progress->body_hash);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    connection_log_set(progress->log, "sha256", json_string(hex));
}

/* libcurl gives the body in small pieces, and each write to the code wakes two processes. So the
 * pieces are gathered for as long as the server has more ready, and are passed on before any wait.
 */
static CURLcode drive(struct transfer_progress *progress, CURLM *multi)
{
    int running;
    while (!progress->stopped && libcurl.multi_perform(multi, &running) == CURLM_OK) {
        int ready = 0;
        if (running && libcurl.multi_poll(multi, NULL, 0, progress->batch.size > 0 ? 0 : POLL_MS,
                                          &ready) != CURLM_OK)
            break;
        if (!ready && !progress->stopped)
            progress->stopped = pass_batch(progress, progress->err) < 0;
        const CURLMsg *ending = running ? NULL : libcurl.multi_info_read(multi, &(int){0});
        if (!running)
            return ending ? ending->data.result : CURLE_FAILED_INIT;
    }
    return CURLE_OUT_OF_MEMORY;
}

static CURLcode perform(struct transfer_progress *progress)
{
    struct connector *connector = progress->connector;
    CURLM *multi = connector->multi = connector->multi ?: libcurl.multi_init();
    if (!multi || libcurl.multi_setopt(multi, CURLMOPT_MAXCONNECTS, 1L) != CURLM_OK ||
        libcurl.multi_add_handle(multi, connector->curl) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    CURLcode code = drive(progress, multi);
    libcurl.easy_setopt(connector->curl, CURLOPT_NOPROGRESS, 1L);
    libcurl.multi_remove_handle(multi, connector->curl);
    return code;
}

int transfer_perform(struct transfer *transfer, struct connector *connector,
                     struct connection_log *log, struct error *err)
{
    const struct url *url = transfer->url;
    OWNED(progress_free)
    struct transfer_progress progress = {
        .transfer = transfer, .connector = connector, .log = log, .err = err};
    progress.masker = (struct masker){
        .values = masked_values(transfer), .to = {pass_masked, &progress}, .blind = true};
    SHA256_Init(&progress.body_hash);
    if (connector_prepare(connector, log, url,
                          (struct connector_options){.secure = url->tls,
                                                     .explicit_grant = transfer->explicit_grant},
                          err) < 0)
        return -1;
    if (!set_options(&progress) || !set_login(connector->curl, url))
        return connection_log_fail(log, err, "libcurl cannot be set up for this");
    CURLcode code = perform(&progress);
    if (progress.stopped || (code == CURLE_OK && masker_finish(&progress.masker, err) < 0)) {
        connection_log_note(log, "reason", err->message);
        return -1;
    }
    if (code != CURLE_OK || !progress.head_done)
        return connector_explain(connector, code ?: CURLE_WEIRD_SERVER_REPLY, err);
    note_digest(&progress);

    const char *next = NULL;
    if (transfer->redirected &&
        (libcurl.easy_getinfo(connector->curl, CURLINFO_REDIRECT_URL, &next) || !next ||
         url_parse(next, &transfer->next, err) < 0))
        return connection_log_fail(log, err, "it redirects to something that is not an HTTP URL");
    return 0;
}
