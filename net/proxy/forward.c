#include "net/proxy/forward.h"

#include <string.h>

#include "net/proxy/decrypted.h"
#include "net/proxy/response.h"

/* A gateway passes on only these headers. Others could turn a GET into something else, as
 * X-HTTP-Method-Override does, or lead to another path or account. */
#define GATEWAY_HEADERS \
    " Accept Accept-Language Cache-Control Content-Encoding Content-Type Git-Protocol If-Match" \
    " If-Modified-Since If-None-Match If-Unmodified-Since Pragma User-Agent "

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
static void choose_headers(const struct http_request *request, const struct gateway *gateway,
                           struct buffer *lines)
{
    for (size_t i = 0; i < request->header_count; i++) {
        const struct http_header *header = &request->headers[i];
        if (http_request_is_hop_header(header->name) ||
            (gateway && !gateway_passes(gateway, header->name)))
            continue;
        transfer_add_header(lines, header->name, header->value);
    }
    if (gateway)
        buffer_append_item(lines, TRANSFER_UNCOMPRESSED);
    if (gateway && gateway->credential[0])
        buffer_append_item(lines, gateway->credential);
}

static int serve_host(struct connector *connector, const struct url *url, struct error *err)
{
    const struct http_request *request = &connector->client->request;
    if (hosts_cover(&connector->egress_rules->decrypted_hosts, &url->host))
        return decrypted_serve(connector, url, err);
    OWNED_CONNECTION_LOG log = {0};
    connection_log_begin(&log, "host", request->method, &url->host, url);
    if (!hosts_cover(&connector->egress_rules->hosts, &url->host))
        return connection_log_deny_host(&log, err, &url->host);

    OWNED_BUFFER headers = {0};
    choose_headers(request, NULL, &headers);
    OWNED_RESPONSE response = {.client = connector->client};
    OWNED_TRANSFER transfer = {
        .url = url, .method = request->method, .headers = &headers, .explicit_grant = true};
    response_attach(&response, &transfer);
    if (transfer_perform(&transfer, connector, &log, err) < 0)
        return -1;
    return response_finish(&response, &log, err);
}

static int check_gateway_request(const struct gateway *gateway, const struct client *client,
                                 const struct url *url, struct connection_log *log,
                                 struct error *err)
{
    const char *method = client->request.method;
    if (!url_same_origin(&gateway->url, url))
        return connection_log_deny(log, err, missing_grant_for_host(&url->host).text,
                                   "gateway '%s' was redirected to another host", gateway->name);
    if (!url_path_is_plain(url))
        return connection_log_deny(log, err, NULL,
                                   "the path is not UTF-8, or a server could read '..' in it");
    OWNED_BUFFER missing = {0};
    if (!url_is_beneath(&gateway->url, url)) {
        buffer_printf(&missing, "a wider --gateway %s", gateway->name);
        return connection_log_deny(log, err, missing.data, "the path is not beneath %s",
                                   url_show(&gateway->url).text);
    }
    if (http_request_is_get_or_head(&client->request))
        return client->body_done ? 0
                                 : connection_log_deny(log, err, NULL, "a %s has no body", method);
    if (egress_rules_lists(gateway->methods, method))
        return 0;
    buffer_printf(&missing, "%s among the methods for %s in policy.json", method,
                  url_show(&gateway->url).text);
    return connection_log_deny(log, err, missing.data, "gateway '%s' takes no %s", gateway->name,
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

/* Returns whether a redirect is passed to the code, and if so sets `location` to the URL that the
 * code should request. That happens if another grant covers the target, if the request had a body,
 * which is not kept, or if the page's relative links would otherwise be wrong. */
static bool find_location(const struct connector *connector, const struct gateway *own,
                          const struct transfer *transfer, struct url *location)
{
    const struct url *next = &transfer->next;
    const struct gateway *gateway = url_is_beneath(&own->url, next) ? own : NULL;
    /* If the code requested the path without its last slash, it would get the granted URL again. */
    bool to_stem = strlen(next->target) == url_stem_size(&own->url);
    if (gateway && http_request_is_get_or_head(&connector->client->request) &&
        (to_stem || same_folder(transfer->url, next)))
        return false;
    gateway = gateway ?: gateway_above(connector->egress_rules, next);
    *location = *next;
    if (gateway) {
        location->tls = false;
        location->host = egress_rules_gateway_host(connector->egress_rules, gateway);
    }
    return gateway || egress_rules_reach(connector->egress_rules, &next->host);
}

static int serve_gateway(struct connector *connector, const struct gateway *gateway,
                         struct url *url, struct error *err)
{
    const struct http_request *request = &connector->client->request;
    /* The gateway's variable has no last slash, and by itself stands for the granted URL. */
    if (strlen(url->target) == url_stem_size(&gateway->url) && url_is_beneath(&gateway->url, url))
        *url = gateway->url;
    OWNED_BUFFER headers = {0};
    choose_headers(request, gateway, &headers);

    for (unsigned hops = 0;; hops++) {
        OWNED_CONNECTION_LOG log = {0};
        connection_log_begin(&log, "gateway", request->method, &url->host, url);
        connection_log_note(&log, "name", gateway->name);
        bool has_credential = gateway->credential[0];
        OWNED_RESPONSE response = {.client = connector->client, .drops_cookies = true};
        OWNED_TRANSFER transfer = {.url = url,
                                   .method = request->method,
                                   .headers = &headers,
                                   .explicit_grant = true,
                                   .intercepts_redirects = true,
                                   .masked = has_credential ? &connector->egress_rules->credentials
                                                            : NULL};
        response_attach(&response, &transfer);
        if (check_gateway_request(gateway, connector->client, url, &log, err) < 0 ||
            transfer_perform(&transfer, connector, &log, err) < 0)
            return -1;
        if (!transfer.redirected)
            return response_finish(&response, &log, err);
        struct url location;
        if (find_location(connector, gateway, &transfer, &location))
            return response_redirect(&response, &transfer, &location, &log, err);
        if (hops == TRANSFER_MAX_REDIRECTS)
            return connection_log_fail(&log, err, "there are too many redirects");
        *url = transfer.next;
        url->login[0] = '\0';
    }
}

/* A request to a proxy has an absolute URL. A request to a gateway has only a path, and names the
 * gateway in its Host header. */
static int read_url(const struct connector *connector, struct url *url,
                    const struct gateway **gateway, struct error *err)
{
    const struct http_request *request = &connector->client->request;
    bool whole = request->target[0] != '/';
    const char *host = http_request_header(request, "Host") ?: "";
    if (whole && url_parse(request->target, url, err) < 0)
        return -1;
    bool named = whole || host_parse(host, PORT_HTTP, &url->host, err) == 0;
    *gateway = named ? egress_rules_find_gateway(connector->egress_rules, &url->host) : NULL;
    if (!whole && !*gateway)
        return error_set(err, ERROR_INVALID,
                         "this is a proxy, and the Host header names no gateway; use "
                         "$OUTSEAL_GATEWAY_NAME as it is");
    /* A link in a gateway's pages may spell out its URL. */
    if (!*gateway && !egress_rules_reach(connector->egress_rules, &url->host))
        *gateway = gateway_above(connector->egress_rules, url);
    if (!*gateway)
        return 0;
    url->tls = (*gateway)->url.tls;
    url->host = (*gateway)->url.host;
    url->login[0] = '\0';
    return whole ? 0 : url_set_target(url, request->target, err);
}

int forward_serve(struct connector *connector, struct error *err)
{
    struct url url = {0};
    const struct gateway *gateway;
    if (read_url(connector, &url, &gateway, err) < 0) {
        connection_log_deny_malformed(NULL, err);
        return -1;
    }
    return gateway ? serve_gateway(connector, gateway, &url, err)
                   : serve_host(connector, &url, err);
}
