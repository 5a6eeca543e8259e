#include "net/helper/forward.h"

#include <string.h>

#include "net/helper/reply.h"

/* Other headers can turn a GET into something else (X-HTTP-Method-Override), or lead to another
 * path or account. Without Accept-Encoding, the digest in the log is that of the file itself. */
#define GATEWAY_HEADERS \
    " Accept Accept-Language Cache-Control Content-Encoding Content-Type Git-Protocol If-Match" \
    " If-Modified-Since If-None-Match If-Range If-Unmodified-Since Pragma Range User-Agent "

static const struct buffer no_values;

static bool gateway_passes(const struct gateway *gateway, const char *name)
{
    size_t size = strlen(name);
    if (strncasecmp(gateway->credential, name, size) == 0 && gateway->credential[size] == ':')
        return false;
    return charter_lists(GATEWAY_HEADERS, name) || charter_lists(gateway->headers, name);
}

/* `gateway` may be NULL. */
static void choose_headers(const struct request *request, const struct gateway *gateway,
                           struct buffer *lines)
{
    for (size_t i = 0; i < request->header_count; i++) {
        const struct header *header = &request->headers[i];
        if (request_is_hop_header(header->name) ||
            (gateway && !gateway_passes(gateway, header->name)))
            continue;
        /* libcurl's spelling of an empty value */
        buffer_printf(lines, "%s%s", header->name, header->value[0] ? ": " : ";");
        buffer_append_item(lines, header->value);
    }
    if (gateway && gateway->credential[0])
        buffer_append_item(lines, gateway->credential);
}

static int serve_host(struct dial *dial, const struct url *url, struct error *err)
{
    const struct request *request = &dial->client->request;
    OWNED_RECORD record = {0};
    record_begin(&record, "host", request->method, &url->host, url);
    if (!hosts_cover(&dial->charter->hosts, &url->host))
        return record_deny(&record, err, record_missing_host(&url->host).text, "%s is not granted",
                           host_format(&url->host).text);

    OWNED_BUFFER headers = {0};
    choose_headers(request, NULL, &headers);
    OWNED_REPLY reply = {dial->client, .masker.values = &no_values};
    OWNED_TRANSFER transfer = {url, request->method, &headers, .spelled_out = true};
    reply_attach(&reply, &transfer);
    return transfer_perform(&transfer, dial, &record, err) < 0 ? -1 : reply_finish(&reply, err);
}

static bool only_reads(const struct request *request)
{
    return strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
}

static int judge(const struct gateway *gateway, const struct client *client, const struct url *url,
                 struct record *record, struct error *err)
{
    const char *method = client->request.method;
    if (!url_same_origin(&gateway->url, url))
        return record_deny(record, err, record_missing_host(&url->host).text,
                           "gateway '%s' was redirected to another host", gateway->name);
    OWNED_BUFFER missing = {0};
    if (!url_is_beneath(&gateway->url, url)) {
        buffer_printf(&missing, "a wider --gateway %s", gateway->name);
        return record_deny(record, err, missing.data, "the path is not plainly beneath %s",
                           url_show(&gateway->url).text);
    }
    if (only_reads(&client->request))
        return client->body_done ? 0 : record_deny(record, err, NULL, "a %s has no body", method);
    if (charter_lists(gateway->methods, method))
        return 0;
    buffer_printf(&missing, "%s among the methods of gateway '%s' in policy.json", method,
                  gateway->name);
    return record_deny(record, err, missing.data, "gateway '%s' takes no %s", gateway->name,
                       method);
}

/* Whether the code is to follow a redirect itself, and if so, to where. It does when another grant
 * leads there, or when the request had a body, which is not kept. */
static bool hand_over(const struct dial *dial, const struct gateway *own, struct url *next)
{
    const struct gateway *door = url_is_beneath(&own->url, next) ? own : NULL;
    if (door && only_reads(&dial->client->request))
        return false;
    BUFFER_EACH (const struct gateway, gateway, &dial->charter->gateways)
        if (!door && url_is_beneath(&gateway->url, next))
            door = gateway;
    if (!door)
        return hosts_cover(&dial->charter->hosts, &next->host);
    next->tls = false;
    next->host = charter_door(dial->charter, door);
    return true;
}

static int serve_gateway(struct dial *dial, const struct gateway *gateway, struct url *url,
                         struct error *err)
{
    const struct request *request = &dial->client->request;
    /* The variable has no last slash, and by itself stands for the URL as it was granted. */
    if (strlen(url->target) == url_stem_size(&gateway->url) && url_is_beneath(&gateway->url, url))
        *url = gateway->url;
    OWNED_BUFFER headers = {0};
    choose_headers(request, gateway, &headers);

    for (unsigned hops = 0;; hops++) {
        OWNED_RECORD record = {0};
        record_begin(&record, "gateway", request->method, &url->host, url);
        record_note(&record, "name", gateway->name);
        OWNED_REPLY reply = {dial->client, .drops_cookies = true};
        reply.masker.values = gateway->credential[0] ? &dial->charter->credentials : &no_values;
        OWNED_TRANSFER transfer = {url, request->method, &headers, true, .holds_redirects = true};
        reply_attach(&reply, &transfer);
        if (judge(gateway, dial->client, url, &record, err) < 0 ||
            transfer_perform(&transfer, dial, &record, err) < 0)
            return -1;
        if (!transfer.redirected)
            return reply_finish(&reply, err);
        if (hand_over(dial, gateway, &transfer.next))
            return reply_redirect(&reply, transfer.status, &transfer.next, err);
        if (hops == TRANSFER_MAX_REDIRECTS)
            return record_fail(&record, err, "there are too many redirects");
        *url = transfer.next;
        url->login[0] = '\0';
    }
}

/* A request to a proxy has the whole URL. One to a gateway has a path, and names it in Host. */
static int read_url(const struct dial *dial, struct url *url, const struct gateway **gateway,
                    struct error *err)
{
    const struct request *request = &dial->client->request;
    bool whole = request->target[0] != '/';
    const char *host = request_header(request, "Host") ?: "";
    if (whole && url_parse(request->target, url, err) < 0)
        return -1;
    bool named = whole || host_parse(host, PORT_HTTP, &url->host, err) == 0;
    *gateway = named ? charter_find_gateway(dial->charter, &url->host) : NULL;
    if (!whole && !*gateway)
        return error_set(err, ERROR_INVALID,
                         "this is a proxy, and the Host header names no gateway; use "
                         "$OUTSEAL_GATEWAY_NAME as it is");
    if (!*gateway)
        return 0;
    url->tls = (*gateway)->url.tls;
    url->host = (*gateway)->url.host;
    url->login[0] = '\0';
    return whole ? 0 : url_set_target(url, request->target, err);
}

int forward_serve(struct dial *dial, struct error *err)
{
    struct url url = {0};
    const struct gateway *gateway;
    if (read_url(dial, &url, &gateway, err) < 0) {
        record_turn_away(err);
        return -1;
    }
    return gateway ? serve_gateway(dial, gateway, &url, err) : serve_host(dial, &url, err);
}
