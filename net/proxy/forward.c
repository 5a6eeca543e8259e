#include "net/proxy/forward.h"

#include <string.h>

#include "net/proxy/response.h"

/* Other headers can turn a GET into something else (X-HTTP-Method-Override), or lead to another
 * path or account. */
#define GATEWAY_HEADERS \
    " Accept Accept-Language Cache-Control Content-Encoding Content-Type Git-Protocol If-Match" \
    " If-Modified-Since If-None-Match If-Unmodified-Since Pragma User-Agent "
/* With these, a credential that the server repeats could be had in parts. */
#define RANGE_HEADERS " If-Range Range "

static const struct buffer no_values;

static bool gateway_passes(const struct gateway *gateway, const char *name)
{
    size_t size = strlen(name);
    if (strncasecmp(gateway->credential, name, size) == 0 && gateway->credential[size] == ':')
        return false;
    return egress_rules_lists(GATEWAY_HEADERS, name) ||
           egress_rules_lists(gateway->headers, name) ||
           (!gateway->credential[0] && egress_rules_lists(RANGE_HEADERS, name));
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
    if (gateway)
        buffer_append_item(lines, TRANSFER_UNCOMPRESSED);
    if (gateway && gateway->credential[0])
        buffer_append_item(lines, gateway->credential);
}

static int serve_host(struct dial *dial, const struct url *url, struct error *err)
{
    const struct request *request = &dial->client->request;
    OWNED_RECORD record = {0};
    record_begin(&record, "host", request->method, &url->host, url);
    if (!hosts_cover(&dial->egress_rules->hosts, &url->host))
        return record_deny_host(&record, err, &url->host);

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
    if (!url_path_is_plain(url))
        return record_deny(record, err, NULL,
                           "the path is not UTF-8, or a server could read '..' in it");
    OWNED_BUFFER missing = {0};
    if (!url_is_beneath(&gateway->url, url)) {
        buffer_printf(&missing, "a wider --gateway %s", gateway->name);
        return record_deny(record, err, missing.data, "the path is not beneath %s",
                           url_show(&gateway->url).text);
    }
    if (only_reads(&client->request))
        return client->body_done ? 0 : record_deny(record, err, NULL, "a %s has no body", method);
    if (egress_rules_lists(gateway->methods, method))
        return 0;
    buffer_printf(&missing, "%s among the methods for %s in policy.json", method,
                  url_show(&gateway->url).text);
    return record_deny(record, err, missing.data, "gateway '%s' takes no %s", gateway->name,
                       method);
}

static bool same_folder(const struct url *a, const struct url *b)
{
    const char *a_end = memrchr(a->target, '/', url_path_size(a));
    const char *b_end = memrchr(b->target, '/', url_path_size(b));
    size_t size = (size_t)(a_end - a->target);
    return b_end == b->target + size && strncmp(a->target, b->target, size) == 0;
}

static const struct gateway *gateway_above(const struct egress_rules *egress_rules,
                                           const struct url *url)
{
    BUFFER_EACH (const struct gateway, gateway, &egress_rules->gateways)
        if (url_is_beneath(&gateway->url, url))
            return gateway;
    return NULL;
}

/* The code follows a redirect itself if another grant leads there, if the request had a body, which
 * is not kept, or if the page's relative links would otherwise go wrong. Returns whether it is to,
 * and then sets `location` to where it should ask. */
static bool find_location(const struct dial *dial, const struct gateway *own,
                          const struct transfer *transfer, struct url *location)
{
    const struct url *next = &transfer->next;
    const struct gateway *door = url_is_beneath(&own->url, next) ? own : NULL;
    /* From the code, the stem would mean the granted URL again. */
    bool to_stem = strlen(next->target) == url_stem_size(&own->url);
    if (door && only_reads(&dial->client->request) && (to_stem || same_folder(transfer->url, next)))
        return false;
    door = door ?: gateway_above(dial->egress_rules, next);
    *location = *next;
    if (door) {
        location->tls = false;
        location->host = egress_rules_door(dial->egress_rules, door);
    }
    return door || hosts_cover(&dial->egress_rules->hosts, &next->host);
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
        reply.masker.values =
            gateway->credential[0] ? &dial->egress_rules->credentials : &no_values;
        OWNED_TRANSFER transfer = {url, request->method, &headers, .spelled_out = true,
                                   .holds_redirects = true};
        reply_attach(&reply, &transfer);
        if (judge(gateway, dial->client, url, &record, err) < 0 ||
            transfer_perform(&transfer, dial, &record, err) < 0)
            return -1;
        if (!transfer.redirected)
            return reply_finish(&reply, err);
        struct url location;
        if (find_location(dial, gateway, &transfer, &location))
            return reply_redirect(&reply, transfer.status, &location, err);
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
    *gateway = named ? egress_rules_find_gateway(dial->egress_rules, &url->host) : NULL;
    if (!whole && !*gateway)
        return error_set(err, ERROR_INVALID,
                         "this is a proxy, and the Host header names no gateway; use "
                         "$OUTSEAL_GATEWAY_NAME as it is");
    /* A link in a gateway's pages may spell out its URL. */
    if (!*gateway && !hosts_cover(&dial->egress_rules->hosts, &url->host))
        *gateway = gateway_above(dial->egress_rules, url);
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
