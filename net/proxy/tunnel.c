#include "net/proxy/tunnel.h"

#include <poll.h>
#include <string.h>

#include "net/egress/tls_client_hello.h"
#include "net/proxy/decrypted.h"

_Static_assert((int)TLS_CLIENT_HELLO_MAX_BYTES <= (int)REQUEST_HEAD_BYTES,
               "a hello is read in a client's input");

struct tunnel {
    struct connector *connector;
    struct client *client;
    struct connection_log *log;
    curl_socket_t server;
    bool start_checked; /* The code's first bytes have been checked. */
    bool client_ended;  /* The code will send no more. */
    bool server_ended;  /* The server will send no more. */
    char output[64 * 1024];
    size_t start;
    size_t end;
};

static int check_name(const struct tunnel *tunnel, const char *name, struct error *err)
{
    const struct host *asked = &tunnel->connector->host;
    struct host named;
    if (!name[0] && asked->literal)
        return 0;
    if (host_parse(name, asked->port, &named, err) < 0 || (strchr(name, ':') && !named.literal))
        return connection_log_deny(tunnel->log, err, NULL, "its TLS hello does not name %s",
                                   asked->name);
    connection_log_hide_secret(tunnel->log, &named);
    bool granted = hosts_cover(&tunnel->connector->egress_rules->hosts, &named);
    if (host_equal(&named, asked) || (asked->literal && granted))
        return 0;
    struct missing_grant missing = missing_grant_for_host(&named);
    return connection_log_deny(tunnel->log, err, granted ? NULL : missing.text,
                               "its TLS hello names %s, not %s", named.name, asked->name);
}

static int check_first_bytes(struct tunnel *tunnel, struct error *err)
{
    const struct client *client = tunnel->client;
    const struct host *asked = &tunnel->connector->host;
    char name[HOST_NAME_BYTES + 2];
    enum tls_client_hello_verdict verdict =
        tls_client_hello_read(client->input + client->start, client->end - client->start, name);
    tunnel->start_checked = verdict != TLS_CLIENT_HELLO_INCOMPLETE;
    bool cut_short = !tunnel->start_checked && tunnel->client_ended && client->start < client->end;
    if (verdict == TLS_CLIENT_HELLO_MALFORMED || cut_short)
        return connection_log_deny(tunnel->log, err, NULL, "its TLS hello is malformed");
    if (verdict == TLS_CLIENT_HELLO_NOT_TLS && asked->port == PORT_HTTPS && !asked->literal)
        return connection_log_deny(tunnel->log, err, NULL, "only TLS may go to port 443");
    return verdict == TLS_CLIENT_HELLO_READ ? check_name(tunnel, name, err) : 0;
}

static int check_start(struct tunnel *tunnel, struct error *err)
{
    static const char access_denied[] = {21, 3, 3, 0, 2, 2, 49}; /* This is a fatal TLS alert. */
    if (tunnel->start_checked || check_first_bytes(tunnel, err) == 0)
        return 0;
    send(tunnel->client->fd, access_denied, sizeof access_denied, MSG_DONTWAIT);
    return -1;
}

static bool has_outbound(const struct tunnel *tunnel)
{
    return tunnel->start_checked && tunnel->client->start < tunnel->client->end;
}

static bool has_inbound(const struct tunnel *tunnel)
{
    return tunnel->start < tunnel->end;
}

/* The next four functions return 1 after progress, 0 if they must wait, and -1 when the tunnel
 * ends. */

static int read_client(struct tunnel *tunnel)
{
    ssize_t got = tunnel->client_ended ? -1 : client_receive(tunnel->client, 0);
    if (got < 0)
        return tunnel->client_ended || errno == EAGAIN ? 0 : -1;
    tunnel->client_ended = got == 0;
    tunnel->log->sending = !tunnel->client_ended;
    /* Any bytes still held are an incomplete TLS hello, which is denied before the server acts. */
    if (tunnel->client_ended && tunnel->client->start == tunnel->client->end)
        shutdown(tunnel->server, SHUT_WR);
    return 1;
}

static int write_server(struct tunnel *tunnel)
{
    struct client *client = tunnel->client;
    size_t sent = 0;
    CURLcode code = libcurl.easy_send(tunnel->connector->curl, client->input + client->start,
                                      client->end - client->start, &sent);
    tunnel->log->sent += sent;
    client->start += sent;
    if (code == CURLE_OK || code == CURLE_AGAIN)
        return code == CURLE_OK;
    /* A server that accepts no more bytes may still send some. */
    connection_log_note(tunnel->log, "reason", "the server stopped taking bytes");
    client->start = client->end;
    return tunnel->server_ended ? -1 : 1;
}

static int read_server(struct tunnel *tunnel)
{
    if (tunnel->server_ended)
        return tunnel->client_ended ? -1 : 0;
    tunnel->start = tunnel->end = 0;
    CURLcode code = libcurl.easy_recv(tunnel->connector->curl, tunnel->output,
                                      sizeof tunnel->output, &tunnel->end);
    if (code == CURLE_AGAIN)
        return 0;
    if (code != CURLE_OK)
        return connection_log_fail(tunnel->log, &(struct error){0},
                                   "the server reset the connection");
    tunnel->log->received += tunnel->end;
    tunnel->server_ended = tunnel->end == 0;
    if (tunnel->server_ended)
        shutdown(tunnel->client->fd, SHUT_WR);
    return 1;
}

static int write_client(struct tunnel *tunnel)
{
    ssize_t sent = send(tunnel->client->fd, tunnel->output + tunnel->start,
                        tunnel->end - tunnel->start, MSG_DONTWAIT);
    if (sent < 0)
        return errno == EAGAIN ? 0 : -1;
    tunnel->start += (size_t)sent;
    return 1;
}

static short wanted(bool reads, bool writes)
{
    return (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
}

/* Waits for either side, and returns false if the tunnel should end. */
static bool await(const struct tunnel *tunnel)
{
    bool outbound = has_outbound(tunnel);
    bool inbound = has_inbound(tunnel);
    short of_client = wanted(!outbound && !tunnel->client_ended, inbound);
    short of_server = wanted(!inbound && !tunnel->server_ended, outbound);
    struct pollfd events[] = {{.fd = tunnel->client->fd, .events = of_client},
                              {.fd = of_server ? tunnel->server : -1, .events = of_server}};
    bool half_closed = (tunnel->client_ended && !inbound) || tunnel->server_ended;
    if (poll(events, COUNT_OF(events), half_closed ? CONNECTOR_HUNG_UP_TIMEOUT_MS : -1) <= 0) {
        connection_log_note(tunnel->log, "reason", "one side hung up, and the other fell silent");
        return false;
    }
    /* What the code sent before it left is still passed on, while the server accepts it. */
    bool client_gone = !of_client && events[0].revents;
    return !client_gone || (outbound && poll(&events[1], 1, CONNECTOR_HUNG_UP_TIMEOUT_MS) > 0);
}

static int open_tunnel(struct tunnel *tunnel, const struct host *host, struct error *err)
{
    struct connector *connector = tunnel->connector;
    const struct url url = {.host = *host, .target = "/"};
    if (connector_prepare(connector, tunnel->log, &url,
                          (struct connector_options){.secure = true, .explicit_grant = true},
                          err) < 0)
        return -1;
    const char *address = NULL;
    CURLcode code = libcurl.easy_setopt(connector->curl, CURLOPT_CONNECT_ONLY, 1L);
    code = code ?: libcurl.easy_setopt(connector->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    code = code ?: libcurl.easy_perform(connector->curl);
    code = code ?: libcurl.easy_getinfo(connector->curl, CURLINFO_ACTIVESOCKET, &tunnel->server);
    code = code ?: libcurl.easy_getinfo(connector->curl, CURLINFO_PRIMARY_IP, &address);
    if (code != CURLE_OK)
        return connector_explain(connector, code, err);
    connector_note_peer(connector, address);
    tunnel->log->sending = true;
    return client_confirm_tunnel(tunnel->client, err);
}

int tunnel_serve(struct connector *connector, struct error *err)
{
    struct host host;
    OWNED_CONNECTION_LOG log = {0};
    bool named = host_parse(connector->client->request.target, 0, &host, err) == 0;
    if (named && hosts_cover(&connector->egress_rules->decrypted_hosts, &host))
        return decrypted_accept(connector, &host, err);
    connection_log_begin(&log, "host", "CONNECT", named ? &host : NULL, NULL);
    if (!named)
        return connection_log_deny(&log, err, NULL, "CONNECT takes HOST:PORT, plainly spelled");
    if (!hosts_cover(&connector->egress_rules->hosts, &host))
        return connection_log_deny_host(&log, err, &host);

    struct tunnel tunnel = {.connector = connector, .client = connector->client, .log = &log};
    connector_free(connector);
    if (open_tunnel(&tunnel, &host, err) < 0)
        return -1;
    while (check_start(&tunnel, err) == 0) {
        int outwards = has_outbound(&tunnel) ? write_server(&tunnel) : read_client(&tunnel);
        int inwards = has_inbound(&tunnel) ? write_client(&tunnel) : read_server(&tunnel);
        if (outwards < 0 || inwards < 0 || (!outwards && !inwards && !await(&tunnel)))
            break;
    }
    connector_free(connector);
    return 0;
}
