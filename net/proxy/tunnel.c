#include "net/proxy/tunnel.h"

#include <poll.h>
#include <string.h>

#include "net/egress/tls_client_hello.h"

_Static_assert((int)TLS_CLIENT_HELLO_MAX_BYTES <= (int)REQUEST_HEAD_BYTES,
               "a hello is read in a client's input");

struct tunnel {
    struct dial *dial;
    struct client *client;
    struct record *record;
    curl_socket_t server;
    bool screened;     /* the code's first bytes have passed */
    bool client_ended; /* it will send no more, and the server has had all of it */
    bool server_ended; /* the reverse */
    char output[64 * 1024];
    size_t start;
    size_t end;
};

static int check_name(const struct tunnel *tunnel, const char *name, struct error *err)
{
    const struct host *asked = &tunnel->dial->host;
    struct host named;
    if (!name[0] && asked->literal)
        return 0;
    if (host_parse(name, asked->port, &named, err) < 0 || (strchr(name, ':') && !named.literal))
        return record_deny(tunnel->record, err, NULL, "its TLS hello does not name %s",
                           asked->name);
    bool granted = hosts_cover(&tunnel->dial->egress_rules->hosts, &named);
    if (host_equal(&named, asked) || (asked->literal && granted))
        return 0;
    struct missing missing = record_missing_host(&named);
    return record_deny(tunnel->record, err, granted ? NULL : missing.text,
                       "its TLS hello names %s, not %s", named.name, asked->name);
}

static int judge_start(struct tunnel *tunnel, struct error *err)
{
    const struct client *client = tunnel->client;
    const struct host *asked = &tunnel->dial->host;
    char name[HOST_NAME_BYTES + 2];
    enum tls_client_hello_verdict verdict =
        tls_client_hello_read(client->input + client->start, client->end - client->start, name);
    tunnel->screened = verdict != TLS_CLIENT_HELLO_INCOMPLETE;
    bool cut_short = !tunnel->screened && tunnel->client_ended && client->start < client->end;
    if (verdict == TLS_CLIENT_HELLO_MALFORMED || cut_short)
        return record_deny(tunnel->record, err, NULL, "its TLS hello is malformed");
    if (verdict == TLS_CLIENT_HELLO_NOT_TLS && asked->port == PORT_HTTPS && !asked->literal)
        return record_deny(tunnel->record, err, NULL, "only TLS may go to port 443");
    return verdict == TLS_CLIENT_HELLO_READ ? check_name(tunnel, name, err) : 0;
}

static int screen(struct tunnel *tunnel, struct error *err)
{
    static const char access_denied[] = {21, 3, 3, 0, 2, 2, 49}; /* a fatal TLS alert */
    if (tunnel->screened || judge_start(tunnel, err) == 0)
        return 0;
    send(tunnel->client->fd, access_denied, sizeof access_denied, MSG_DONTWAIT);
    return -1;
}

static bool has_outbound(const struct tunnel *tunnel)
{
    return tunnel->screened && tunnel->client->start < tunnel->client->end;
}

static bool has_inbound(const struct tunnel *tunnel)
{
    return tunnel->start < tunnel->end;
}

/* Each of these four returns 1 if anything happened, 0 if it must wait, and -1 at the end. */

static int read_client(struct tunnel *tunnel)
{
    ssize_t got = tunnel->client_ended ? -1 : client_receive(tunnel->client, MSG_DONTWAIT);
    if (got < 0)
        return tunnel->client_ended || errno == EAGAIN ? 0 : -1;
    tunnel->client_ended = got == 0;
    tunnel->record->sending = !tunnel->client_ended;
    /* Bytes that are still held are a hello cut short, which is denied before the server acts. */
    if (tunnel->client_ended && tunnel->client->start == tunnel->client->end)
        shutdown(tunnel->server, SHUT_WR);
    return 1;
}

static int write_server(struct tunnel *tunnel)
{
    struct client *client = tunnel->client;
    size_t sent = 0;
    CURLcode code = curl_easy_send(tunnel->dial->curl, client->input + client->start,
                                   client->end - client->start, &sent);
    tunnel->record->sent += sent;
    client->start += sent;
    if (code == CURLE_OK || code == CURLE_AGAIN)
        return code == CURLE_OK;
    /* A server that will take no more may still have something to say. */
    record_note(tunnel->record, "reason", "the server stopped taking bytes");
    client->start = client->end;
    return tunnel->server_ended ? -1 : 1;
}

static int read_server(struct tunnel *tunnel)
{
    if (tunnel->server_ended)
        return tunnel->client_ended ? -1 : 0;
    tunnel->start = tunnel->end = 0;
    CURLcode code =
        curl_easy_recv(tunnel->dial->curl, tunnel->output, sizeof tunnel->output, &tunnel->end);
    if (code == CURLE_AGAIN)
        return 0;
    if (code != CURLE_OK)
        return record_fail(tunnel->record, &(struct error){0}, "the server reset the connection");
    tunnel->record->received += tunnel->end;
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

/* Returns whether there is anything to do. */
static bool await(const struct tunnel *tunnel)
{
    bool outbound = has_outbound(tunnel);
    bool inbound = has_inbound(tunnel);
    short of_client = wanted(!outbound && !tunnel->client_ended, inbound);
    short of_server = wanted(!inbound && !tunnel->server_ended, outbound);
    struct pollfd events[] = {{tunnel->client->fd, .events = of_client},
                              {of_server ? tunnel->server : -1, .events = of_server}};
    bool half_closed = (tunnel->client_ended && !inbound) || tunnel->server_ended;
    if (poll(events, COUNT_OF(events), half_closed ? DIAL_HUNG_UP_PATIENCE_MS : -1) <= 0) {
        record_note(tunnel->record, "reason", "one side hung up, and the other fell silent");
        return false;
    }
    /* What it sent before it went is still passed on, while the server takes it. */
    bool client_gone = !of_client && events[0].revents;
    return !client_gone || (outbound && poll(&events[1], 1, DIAL_HUNG_UP_PATIENCE_MS) > 0);
}

static int connect_to(struct tunnel *tunnel, const struct host *host, struct error *err)
{
    static const char connected[] = "HTTP/1.1 200 Connected\r\n\r\n";
    struct dial *dial = tunnel->dial;
    const struct url url = {.host = *host, .target = "/"};
    if (dial_prepare(dial, tunnel->record, &url,
                     (struct dial_manner){.secure = true, .spelled_out = true}, err) < 0)
        return -1;
    const char *address = NULL;
    CURLcode code = curl_easy_setopt(dial->curl, CURLOPT_CONNECT_ONLY, 1L);
    code = code ?: curl_easy_setopt(dial->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    code = code ?: curl_easy_perform(dial->curl);
    code = code ?: curl_easy_getinfo(dial->curl, CURLINFO_ACTIVESOCKET, &tunnel->server);
    code = code ?: curl_easy_getinfo(dial->curl, CURLINFO_PRIMARY_IP, &address);
    if (code != CURLE_OK)
        return dial_explain(dial, code, err);
    dial_note_peer(dial, address);
    tunnel->record->sending = true;
    return client_send(tunnel->client, connected, strlen(connected), err);
}

int tunnel_serve(struct dial *dial, struct error *err)
{
    struct host host;
    OWNED_RECORD record = {0};
    bool named = host_parse(dial->client->request.target, 0, &host, err) == 0;
    record_begin(&record, "host", "CONNECT", named ? &host : NULL, NULL);
    if (!named)
        return record_deny(&record, err, NULL, "CONNECT takes HOST:PORT, plainly spelled");
    if (!hosts_cover(&dial->egress_rules->hosts, &host))
        return record_deny_host(&record, err, &host);

    struct tunnel tunnel = {dial, dial->client, .record = &record};
    dial_free(dial);
    if (connect_to(&tunnel, &host, err) < 0)
        return -1;
    while (screen(&tunnel, err) == 0) {
        int outwards = has_outbound(&tunnel) ? write_server(&tunnel) : read_client(&tunnel);
        int inwards = has_inbound(&tunnel) ? write_client(&tunnel) : read_server(&tunnel);
        if (outwards < 0 || inwards < 0 || (!outwards && !inwards && !await(&tunnel)))
            break;
    }
    dial_free(dial);
    return 0;
}
