#include "net/proxy/connector.h"

#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <string.h>

#include "base/clock.h"
#include "net/egress/upstream_proxy.h"
#include "net/proxy/certificates.h"

enum {
    CONNECT_PATIENCE_MS = 30000,
    UNANSWERED_BYTES = 16 * 1024,
};

void dial_free(struct dial *dial)
{
    curl_easy_cleanup(TAKE(dial->curl));
    curl_slist_free_all(TAKE(dial->pinned));
}

static bool admits(struct dial *dial, const struct address *address)
{
    if (egress_rules_admits(dial->egress_rules, &dial->host, dial->spelled_out, address))
        return true;
    if (dial->attempt == DIAL_UNTRIED) {
        dial->attempt = DIAL_REFUSED;
        dial->refused = *address;
    }
    return false;
}

static int deny_address(struct dial *dial, struct error *err)
{
    const struct host *host = &dial->host;
    enum address_scope scope = address_scope(&dial->refused);
    struct host literal = host_of_address(&dial->refused, host->port);
    OWNED_BUFFER missing = {0};
    /* No one is told to open a cloud's metadata service, nor to open a whole host for a gateway. */
    bool advisable = scope == ADDRESS_LOOPBACK || scope == ADDRESS_PRIVATE;
    if (advisable && (host->literal || hosts_cover(&dial->egress_rules->hosts, host)))
        buffer_printf(&missing, "%s", record_missing_host(&literal).text);
    else if (advisable)
        buffer_printf(&missing, "%s in the URL, or as the address of %s in policy.json",
                      literal.name, host->name);
    record_note(dial->record, "address", literal.name);
    return record_deny(dial->record, err, missing.data, "%s%s%s is a %s address",
                       host->literal ? "" : host->name, host->literal ? "" : " at ", literal.name,
                       address_scope_name(scope));
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *peer)
{
    struct dial *dial = context;
    struct address address;
    if (!dial->proxied && (!address_from_socket(&peer->addr, &address) || !admits(dial, &address)))
        return CURL_SOCKET_BAD;
    dial->attempt = DIAL_TRIED;
    return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

/* Returns whether the name is among those that DNS gave no answer for, after adding it if `add`. */
static bool is_unanswered(const char *name, bool add)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct buffer names;
    pthread_mutex_lock(&lock);
    if (add && names.size < UNANSWERED_BYTES)
        buffer_append_item(&names, name);
    bool listed = buffer_has_item(&names, name);
    pthread_mutex_unlock(&lock);
    return listed;
}

/* Where only a proxy leads out, DNS often gives no answer. So a name has one short try. */
static bool look_up_briefly(const char *name, struct addrinfo **found)
{
    if (is_unanswered(name, false) || res_init() < 0)
        return false;
    _res.retrans = _res.retry = 1; /* this thread's own */
    int result = getaddrinfo(name, NULL, &(struct addrinfo){0}, found);
    if (result == EAI_AGAIN)
        is_unanswered(name, true);
    return result == 0;
}

/* An upstream proxy is given the name, since that is what it filters by, and looks it up itself.
 * It is not asked for one that is seen from here to lead inwards. */
static bool admits_by_proxy(struct dial *dial)
{
    struct host local = {"localhost", dial->host.port, .wildcard = true};
    struct address loopback;
    address_parse("127.0.0.1", &loopback);
    if (strcmp(dial->host.name, local.name) == 0 || host_covers(&local, &dial->host))
        return admits(dial, &loopback);
    struct addrinfo *found;
    if (!look_up_briefly(dial->host.name, &found))
        return true;
    bool admitted = true;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        struct address address;
        admitted &= address_from_socket(at->ai_addr, &address) && admits(dial, &address);
    }
    freeaddrinfo(found);
    return admitted;
}

static int watch_client(void *context, curl_off_t expected, curl_off_t received,
                        curl_off_t promised, curl_off_t sent)
{
    struct dial *dial = context;
    if (dial->moved != (uint64_t)(received + sent)) {
        dial->moved = (uint64_t)(received + sent);
        dial->moved_at = clock_ms();
    }
    return dial->client && clock_ms() - dial->moved_at > DIAL_HUNG_UP_PATIENCE_MS &&
           client_has_hung_up(dial->client);
}

static bool pin_address(struct dial *dial, const struct pin *pin)
{
    curl_slist_free_all(TAKE(dial->pinned));
    if (!pin)
        return true;
    struct host literal = host_of_address(&pin->address, dial->host.port);
    OWNED_BUFFER rule = {0};
    buffer_printf(&rule, "::%s", host_format(&literal).text);
    dial->pinned = rule.failed ? NULL : curl_slist_append(NULL, rule.data);
    return dial->pinned;
}

static bool set_options(struct dial *dial, const struct url *url, const char *proxy)
{
    CURL *curl = dial->curl;
    curl_easy_reset(curl);
    return !(curl_easy_setopt(curl, CURLOPT_URL, url_format(url).text) ||
             curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L) ||
             curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") ||
             curl_easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "") ||
             curl_easy_setopt(curl, CURLOPT_NOPROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) ||
             curl_easy_setopt(curl, CURLOPT_CONNECT_TO, dial->pinned) ||
             curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket) ||
             curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, dial) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch_client) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFODATA, dial) ||
             curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L) ||
             curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
             curl_easy_setopt(curl, CURLOPT_MAXCONNECTS, 1L) ||
             curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_PATIENCE_MS) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, dial->complaint)) &&
           certificates_attach(curl);
}

int dial_prepare(struct dial *dial, struct record *record, const struct url *url,
                 struct dial_manner manner, struct error *err)
{
    OWNED_BUFFER upstream = {0};
    const struct pin *pin = egress_rules_find_pin(dial->egress_rules, &url->host);
    /* An upstream proxy would see the request, and would take it to its own loopback. */
    if (!(pin ? address_is_loopback(&pin->address) : host_is_loopback(&url->host)))
        upstream_choose(&url->host, manner.secure, &upstream);
    const char *proxy = upstream.data;
    dial->curl = dial->curl ?: curl_easy_init();
    dial->record = record;
    dial->host = url->host;
    dial->spelled_out = manner.spelled_out;
    dial->proxied = proxy != NULL;
    dial->attempt = DIAL_UNTRIED;
    dial->moved_at = clock_ms();
    /* An address that is known already is judged now, as a kept connection opens no socket. */
    const struct address *known = pin                 ? &pin->address
                                  : url->host.literal ? &url->host.address
                                                      : NULL;
    if (known && !admits(dial, known))
        return deny_address(dial, err);
    if (proxy)
        record_set(record, "proxied", json_true());
    if (record_open(record, err) < 0)
        return -1;
    if (upstream.failed || !dial->curl || !pin_address(dial, pin) || !set_options(dial, url, proxy))
        return record_fail(record, err, "libcurl cannot be set up for this");
    return proxy && !known && !admits_by_proxy(dial) ? deny_address(dial, err) : 0;
}

void dial_note_peer(struct dial *dial, const char *address)
{
    if (!dial->proxied && address)
        record_note(dial->record, "address", address);
}

int dial_explain(struct dial *dial, CURLcode code, struct error *err)
{
    if (dial->attempt == DIAL_REFUSED)
        return deny_address(dial, err);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return record_fail(dial->record, err, "the code hung up");
    if (!dial->proxied)
        return record_fail(dial->record, err, "%s: %s", host_format(&dial->host).text,
                           dial->complaint[0] ? dial->complaint : curl_easy_strerror(code));

    /* libcurl's own words may quote the proxy's URL, password and all. */
    long answer = 0;
    curl_easy_getinfo(dial->curl, CURLINFO_HTTP_CONNECTCODE, &answer);
    if (answer >= 300)
        return record_fail(dial->record, err, "%s: the upstream proxy answered %ld",
                           host_format(&dial->host).text, answer);
    return record_fail(dial->record, err, "%s, through the upstream proxy: %s",
                       host_format(&dial->host).text, curl_easy_strerror(code));
}
