#include "net/proxy/decrypted.h"

#include <openssl/err.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "net/egress/read_only.h"
#include "net/egress/secret_insertion.h"
#include "net/proxy/authority.h"
#include "net/proxy/response.h"

/* A request that carries a secret loses these headers. They could make the server repeat the secret
 * in a form that is not masked, or pass the request on to another host. */
#define DROPPED_WITH_SECRET RANGE_HEADERS "Accept-Charset Forwarded X-Forwarded-Host X-Host "

enum {
    TLS_HANDSHAKE_RECORD = 22,
    MAX_GIT_FETCHES = 8, /* Further fetches wait. This bounds the memory that their bodies take. */
};

static const char *grant_name(const struct egress_rules *egress_rules, const struct host *host)
{
    return hosts_cover(&egress_rules->read_hosts, host) ? "read_host" : "host_secret";
}

static int log_no_request(const struct egress_rules *egress_rules, const struct host *host,
                          const char *what, struct error *err)
{
    OWNED_CONNECTION_LOG log = {0};
    connection_log_begin(&log, grant_name(egress_rules, host), "CONNECT", host, NULL);
    if (connection_log_open(&log, err) == 0)
        connection_log_fail(&log, err,
                            "%s: %s; Outseal decrypts this host, so a program that pins "
                            "certificates, or that speaks no HTTP/1, needs --allow-host",
                            host_format(host).text, what);
    return 0;
}

/* Returns NULL once the first bytes of a request are there, and otherwise says what happened. */
static const char *await_request(struct client *client, const struct host *host)
{
    if (!client_await_input(client))
        return "the client sent nothing";
    if (client->input[client->start] != TLS_HANDSHAKE_RECORD)
        return NULL;
    if (!client_start_tls(client, authority_new_connection(host))) {
        int reason = ERR_GET_REASON(ERR_peek_last_error());
        return reason == SSL_R_NO_APPLICATION_PROTOCOL ? "the client does not offer HTTP/1.1"
               : reason == SSL_R_UNSUPPORTED_PROTOCOL  ? "the client's TLS is older than 1.2"
                                                       : "the client refused the run's certificate";
    }
    return client_await_input(client) ? NULL
                                      : "the client saw the run's certificate, and sent no request";
}

int decrypted_accept(struct connector *connector, const struct host *host, struct error *err)
{
    struct client *client = connector->client;
    /* A client that gives up ends its run at once, and the log should still have the reason. */
    connection_logs_hold();
    int result = client_confirm_tunnel(client, err);
    if (result == 0) {
        client->tunnel_host = *host;
        const char *failure = await_request(client, host);
        result = failure ? log_no_request(connector->egress_rules, host, failure, err) : 1;
    }
    connection_logs_release();
    return result;
}

/* Reads the URL of a request within a tunnel, which may name no other host than the tunnel's. */
static int read_url(const struct client *client, struct url *url, struct error *err)
{
    const struct http_request *request = &client->request;
    *url = (struct url){.tls = client->tls, .host = client->tunnel_host};
    struct url whole = *url;
    if (request->target[0] == '/')
        return url_set_target(url, request->target, err);
    if (url_parse(request->target, &whole, err) < 0)
        return -1;
    if (!url_same_origin(url, &whole))
        return error_set(err, ERROR_INVALID, "the request's URL is not that of its connection");
    memcpy(url->target, whole.target, sizeof url->target);
    return 0;
}

static int check_request(const struct client *client, const struct url *url,
                         struct connection_log *log, struct error *err)
{
    const struct http_request *request = &client->request;
    const char *header = http_request_header(request, "Host");
    struct host named;
    if (header &&
        (host_parse(header, url->host.port, &named, err) < 0 || !host_equal(&named, &url->host)))
        return connection_log_deny(log, err, NULL, "its Host header does not name %s",
                                   host_format(&url->host).text);
    if (!url->tls && url->host.port == PORT_HTTPS && !url->host.literal)
        return connection_log_deny(log, err, NULL, "only TLS may go to port 443");
    if (strcasecmp(request->method, "CONNECT") == 0)
        return connection_log_deny(log, err, NULL, "a tunnel cannot hold another tunnel");
    return 0;
}

/* `err` has the reason. */
static int deny_for_grant(struct connection_log *log, const struct host *host, const char *state,
                          const char *flag, struct error *err)
{
    OWNED_BUFFER missing = {0};
    struct error reason = *err;
    buffer_printf(&missing, "%s in place of %s", missing_grant_for_host(host).text, flag);
    return connection_log_deny(log, err, missing.data, "%s is %s: %s", host_format(host).text,
                               state, reason.message);
}

static sem_t free_git_slots;

static void make_git_slots(void)
{
    sem_init(&free_git_slots, 0, MAX_GIT_FETCHES);
}

/* A git fetch's body is read and checked as a whole, before any of it is sent. */
struct git_fetch {
    bool has_slot;
    struct buffer body;
};

static void git_fetch_free(struct git_fetch *fetch)
{
    buffer_free(&fetch->body);
    if (fetch->has_slot)
        sem_post(&free_git_slots);
}

static int read_git_fetch(struct client *client, struct git_fetch *fetch, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_git_slots);
    while (!(fetch->has_slot = sem_wait(&free_git_slots) == 0))
        ;
    char block[16 * 1024];
    ssize_t size = 0;
    while (fetch->body.size <= GIT_FETCH_MAX_BYTES && !fetch->body.failed &&
           (size = client_read_body(client, block, sizeof block)) > 0)
        buffer_append(&fetch->body, block, (size_t)size);
    if (size < 0)
        return error_set(err, ERROR_REFUSED, "the request's body is cut short or malformed");
    return buffer_check(&fetch->body, err) < 0
               ? -1
               : read_only_check_git_fetch(&client->request, &fetch->body, err);
}

static int check_grant(const struct connector *connector, const struct url *url,
                       struct git_fetch *fetch, struct connection_log *log, struct error *err)
{
    const struct http_request *request = &connector->client->request;
    if (!hosts_cover(&connector->egress_rules->read_hosts, &url->host)) {
        /* Any other upgrade is only an offer, which is left out. */
        if (!strcasestr(http_request_header(request, "Upgrade") ?: "", "websocket"))
            return 0;
        error_record(err, ERROR_REFUSED, "it takes no WebSocket");
        return deny_for_grant(log, &url->host, "a secret's host", "--secret NAME@HOST", err);
    }
    enum read_only_verdict verdict = read_only_check_head(request, url, err);
    if (verdict == READ_ONLY_ALLOWED ||
        (verdict == READ_ONLY_GIT_FETCH && read_git_fetch(connector->client, fetch, err) == 0))
        return 0;
    return deny_for_grant(log, &url->host, "read-only", "--read-host", err);
}

/* Lists the lines of the request's headers, without those that `left_out` lists. Secrets are added
 * unless `insertion` is NULL. */
static void list_headers(const struct http_request *request, const char *left_out,
                         struct secret_insertion *insertion, struct buffer *lines)
{
    buffer_truncate(lines, 0);
    for (size_t i = 0; i < request->header_count; i++) {
        const struct http_header *header = &request->headers[i];
        OWNED_BUFFER value = {0};
        if (http_request_is_hop_header(header->name) || egress_rules_lists(left_out, header->name))
            continue;
        if (insertion)
            secret_insertion_append_header(insertion, header->value, &value);
        transfer_add_header(lines, header->name, insertion ? buffer_text(&value) : header->value);
        lines->failed |= value.failed;
    }
}

/* Lists the headers to send, and adds secrets to them and to the URL. No secret leaves without
 * TLS. */
static int prepare_request(const struct http_request *request, bool is_git_fetch,
                           struct secret_insertion *insertion, struct url *url,
                           struct buffer *headers, struct error *err)
{
    OWNED_BUFFER left_out = {0};
    secret_insertion_list_forms(insertion);
    /* A git fetch is sent decompressed. Any response of a secret's host may repeat the secret from
     * an earlier request, and could not be masked if it were compressed. */
    buffer_printf(&left_out, " %s%s", is_git_fetch ? "Content-Encoding " : "",
                  insertion->masked.size > 0 ? "Accept-Encoding " : "");
    list_headers(request, buffer_text(&left_out), url->tls ? insertion : NULL, headers);
    if (url->tls && secret_insertion_change_query(insertion, url, err) < 0)
        return -1;
    if (insertion->inserted) {
        buffer_printf(&left_out, DROPPED_WITH_SECRET);
        list_headers(request, buffer_text(&left_out), insertion, headers);
    }
    if (buffer_check(&left_out, err) < 0)
        return -1;
    return buffer_check(&insertion->masked, err);
}

int decrypted_serve(struct connector *connector, const struct url *absolute, struct error *err)
{
    struct client *client = connector->client;
    struct url url;
    if (absolute) {
        url = *absolute;
    } else if (read_url(client, &url, err) < 0) {
        connection_log_deny_malformed(&client->tunnel_host, err);
        return -1;
    }
    OWNED_CONNECTION_LOG log = {0};
    OWNED(git_fetch_free) struct git_fetch fetch = {0};
    connection_log_begin(&log, grant_name(connector->egress_rules, &url.host),
                         client->request.method, &url.host, &url);
    connection_log_set(&log, "secret_added", json_false());
    if (check_request(client, &url, &log, err) < 0 ||
        check_grant(connector, &url, &fetch, &log, err) < 0)
        return -1;

    OWNED_SECRET_INSERTION insertion = {.egress_rules = connector->egress_rules, .host = &url.host};
    OWNED_BUFFER headers = {0};
    if (prepare_request(&client->request, fetch.has_slot, &insertion, &url, &headers, err) < 0)
        return connection_log_deny(&log, err, NULL, "%s", err->message);
    connection_log_set(&log, "secret_added", json_boolean(insertion.inserted));
    OWNED_RESPONSE response = {.client = client};
    OWNED_TRANSFER transfer = {.url = &url,
                               .method = client->request.method,
                               .headers = &headers,
                               .upload = fetch.has_slot ? &fetch.body : NULL,
                               .explicit_grant = true,
                               .masked = &insertion.masked};
    response_attach(&response, &transfer);
    if (transfer_perform(&transfer, connector, &log, err) == 0)
        return response_finish(&response, &log, err);
    /* A server that was not reached, or whose certificate is wrong, got no secret. */
    if (log.sent == 0)
        connection_log_set(&log, "secret_added", json_false());
    return -1;
}
