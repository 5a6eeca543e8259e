#include "net/proxy/connector.h"

#include <netdb.h>
#include <resolv.h>
#include <string.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "net/egress/upstream_proxy.h"
#include "net/proxy/certificates.h"

enum {
    CONNECT_TIMEOUT_MS = 30000,
    UNANSWERED_BYTES = 16 * 1024,
};

void connector_free(struct connector *connector)
{
    if (!connector->curl)
        return;
    libcurl.easy_cleanup(TAKE(connector->curl));
    libcurl.multi_cleanup(TAKE(connector->multi));
    libcurl.slist_free_all(TAKE(connector->connect_to));
}

static bool admits(struct connector *connector, const struct address *address)
{
    if (egress_rules_admits(connector->egress_rules, &connector->host, connector->explicit_grant,
                            address))
        return true;
    if (connector->attempt == CONNECTOR_UNTRIED) {
        connector->attempt = CONNECTOR_REFUSED;
        connector->refused = *address;
    }
    return false;
}

static int deny_address(struct connector *connector, struct error *err)
{
    const struct host *host = &connector->host;
    enum address_scope scope = address_scope(&connector->refused);
    struct host literal = host_of_address(&connector->refused, host->port);
    OWNED_BUFFER missing = {0};
    /* The advice never suggests opening a cloud's metadata service, or a whole host for a
     * gateway. */
    bool advisable = scope == ADDRESS_LOOPBACK || scope == ADDRESS_PRIVATE;
    if (advisable && hosts_cover(&connector->egress_rules->read_hosts, host))
        buffer_printf(&missing, "--read-host %s", host_format_short(&literal, PORT_HTTPS).text);
    else if (advisable && (host->literal || egress_rules_reach(connector->egress_rules, host)))
        buffer_printf(&missing, "%s", missing_grant_for_host(&literal).text);
    else if (advisable)
        buffer_printf(&missing, "%s in the URL, or as the address of %s in policy.json",
                      literal.name, host->name);
    connection_log_note(connector->log, "address", literal.name);
    return connection_log_deny(connector->log, err, missing.data, "%s%s%s is a %s address",
                               host->literal ? "" : host->name, host->literal ? "" : " at ",
                               literal.name, address_scope_name(scope));
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *peer)
{
    struct connector *connector = context;
    struct address address;
    if (!connector->proxied &&
        (!address_from_socket(&peer->addr, &address) || !admits(connector, &address)))
        return CURL_SOCKET_BAD;
    connector->attempt = CONNECTOR_TRIED;
    return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

/* Returns whether the name is among those that DNS gave no answer for, after adding it if `add`. */
static bool is_unanswered(const char *name, bool add)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct buffer names;
    MUTEX_GUARD(&lock);
    if (add && names.size < UNANSWERED_BYTES)
        buffer_append_item(&names, name);
    return buffer_has_item(&names, name);
}

/* Where a proxy is the only way out, DNS often gives no answer, so each name gets one short try. */
static bool look_up_briefly(const char *name, struct addrinfo **found)
{
    if (is_unanswered(name, false) || res_init() < 0)
        return false;
    _res.retrans = _res.retry = 1; /* Each thread has its own _res. */
    int result = getaddrinfo(name, NULL, &(struct addrinfo){0}, found);
    if (result == EAI_AGAIN)
        is_unanswered(name, true);
    return result == 0;
}

/* An upstream proxy is given the host's name, because it filters by name, and does its own lookup.
 * A name that resolves here to an address that is not allowed is refused without asking it. */
static bool admits_by_proxy(struct connector *connector)
{
    struct host local = {.name = "localhost", .port = connector->host.port, .wildcard = true};
    struct address loopback;
    address_parse("127.0.0.1", &loopback);
    if (strcmp(connector->host.name, local.name) == 0 || host_covers(&local, &connector->host))
        return admits(connector, &loopback);
    struct addrinfo *found;
    if (!look_up_briefly(connector->host.name, &found))
        return true;
    bool admitted = true;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        struct address address;
        admitted &= address_from_socket(at->ai_addr, &address) && admits(connector, &address);
    }
    freeaddrinfo(found);
    return admitted;
}

static int watch_client(void *context, curl_off_t expected, curl_off_t received,
                        curl_off_t promised, curl_off_t sent)
{
    struct connector *connector = context;
    if (connector->bytes_moved != (uint64_t)(received + sent)) {
        connector->bytes_moved = (uint64_t)(received + sent);
        connector->last_moved_ms = clock_ms();
    }
    return connector->client &&
           clock_ms() - connector->last_moved_ms > CONNECTOR_HUNG_UP_TIMEOUT_MS &&
           client_has_hung_up(connector->client);
}

static bool set_fixed_address(struct connector *connector, const struct fixed_address *fixed)
{
    libcurl.slist_free_all(TAKE(connector->connect_to));
    if (!fixed)
        return true;
    struct host literal = host_of_address(&fixed->address, connector->host.port);
    OWNED_BUFFER rule = {0};
    buffer_printf(&rule, "::%s", host_format(&literal).text);
    connector->connect_to = rule.failed ? NULL : libcurl.slist_append(NULL, rule.data);
    return connector->connect_to;
}

static bool set_options(struct connector *connector, const struct url *url, const char *proxy)
{
    CURL *curl = connector->curl;
    libcurl.easy_reset(curl);
    return !(libcurl.easy_setopt(curl, CURLOPT_URL, url_format(url).text) ||
             libcurl.easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L) ||
             libcurl.easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") ||
             libcurl.easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "") ||
             libcurl.easy_setopt(curl, CURLOPT_NOPROXY, "") ||
             libcurl.easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) ||
             libcurl.easy_setopt(curl, CURLOPT_CONNECT_TO, connector->connect_to) ||
             libcurl.easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket) ||
             libcurl.easy_setopt(curl, CURLOPT_OPENSOCKETDATA, connector) ||
             libcurl.easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch_client) ||
             libcurl.easy_setopt(curl, CURLOPT_XFERINFODATA, connector) ||
             libcurl.easy_setopt(curl, CURLOPT_NOPROGRESS, 0L) ||
             libcurl.easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
             libcurl.easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS) ||
             libcurl.easy_setopt(curl, CURLOPT_ERRORBUFFER, connector->curl_error)) &&
           certificates_attach(curl);
}

int connector_prepare(struct connector *connector, struct connection_log *log,
                      const struct url *url, struct connector_options options, struct error *err)
{
    OWNED_BUFFER upstream = {0};
    const struct fixed_address *fixed =
        egress_rules_find_fixed_address(connector->egress_rules, &url->host);
    /* A request for the loopback bypasses the upstream proxy, which would connect to its own. */
    if (!(fixed ? address_is_loopback(&fixed->address) : host_is_loopback(&url->host)))
        upstream_choose(&url->host, options.secure, &upstream);
    const char *proxy = upstream.data;
    connector->log = log;
    connector->host = url->host;
    connector->explicit_grant = options.explicit_grant;
    connector->proxied = proxy != NULL;
    connector->attempt = CONNECTOR_UNTRIED;
    connector->last_moved_ms = clock_ms();
    /* A known address is checked now, because a reused connection opens no socket. */
    const struct address *known = fixed               ? &fixed->address
                                  : url->host.literal ? &url->host.address
                                                      : NULL;
    if (known && !admits(connector, known))
        return deny_address(connector, err);
    if (proxy)
        connection_log_set(log, "proxied", json_true());
    if (connection_log_open(log, err) < 0)
        return -1;
    if (libcurl_load(err) < 0 || certificates_check_libcurl(err) < 0)
        return connection_log_fail(log, err, "%s", err->message);
    connector->curl = connector->curl ?: libcurl.easy_init();
    if (upstream.failed || !connector->curl || !set_fixed_address(connector, fixed) ||
        !set_options(connector, url, proxy))
        return connection_log_fail(log, err, "libcurl cannot be set up for this");
    return proxy && !known && !admits_by_proxy(connector) ? deny_address(connector, err) : 0;
}

void connector_note_peer(struct connector *connector, const char *address)
{
    if (!connector->proxied && address)
        connection_log_note(connector->log, "address", address);
}

int connector_explain(struct connector *connector, CURLcode code, struct error *err)
{
    if (connector->attempt == CONNECTOR_REFUSED)
        return deny_address(connector, err);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return connection_log_fail(connector->log, err, "the code hung up");
    if (!connector->proxied)
        return connection_log_fail(
            connector->log, err, "%s: %s", host_format(&connector->host).text,
            connector->curl_error[0] ? connector->curl_error : libcurl.easy_strerror(code));

    /* libcurl's own message may quote the proxy's URL, including its password. */
    long answer = 0;
    libcurl.easy_getinfo(connector->curl, CURLINFO_HTTP_CONNECTCODE, &answer);
    if (answer >= 300)
        return connection_log_fail(connector->log, err, "%s: the upstream proxy answered %ld",
                                   host_format(&connector->host).text, answer);
    return connection_log_fail(connector->log, err, "%s, through the upstream proxy: %s",
                               host_format(&connector->host).text, libcurl.easy_strerror(code));
}
