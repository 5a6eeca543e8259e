#include "net/proxy/client.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    HEAD_TIMEOUT_MS = 30000, /* Idle connections must not keep others waiting. */
    LINGER_MS = 2000,
};

ssize_t client_receive(struct client *client, int flags)
{
    memmove(client->input, client->input + client->start, client->end - client->start);
    client->end -= client->start;
    client->start = 0;
    ssize_t got =
        recv(client->fd, client->input + client->end, sizeof client->input - client->end, flags);
    client->end += got > 0 ? (size_t)got : 0;
    return got;
}

static bool is_full(const struct client *client)
{
    return client->end - client->start == sizeof client->input;
}

static bool receive_by(struct client *client, uint64_t deadline)
{
    uint64_t now = clock_ms();
    return now < deadline && io_await(client->fd, (int)(deadline - now)) &&
           client_receive(client, 0) > 0;
}

/* Returns the size of the head, or 0. Some clients send line ends before it, which are skipped. */
static size_t find_head(struct client *client)
{
    while (client->start < client->end &&
           (client->input[client->start] == '\r' || client->input[client->start] == '\n'))
        client->start++;
    return http_request_head_size(client->input + client->start, client->end - client->start);
}

int client_next_request(struct client *client, struct error *err)
{
    uint64_t deadline = clock_ms() + HEAD_TIMEOUT_MS;
    size_t size;
    client->replied = client->body_begun = false;
    client->request = (struct http_request){0};
    while (!(size = find_head(client))) {
        /* The client speaks TLS or SOCKS, and would wait for an answer for ever. */
        if (client->end > client->start && (uint8_t)client->input[client->start] < ' ')
            return error_set(err, ERROR_INVALID, "only plain HTTP is spoken at this address");
        if (is_full(client))
            return error_set(err, ERROR_INVALID, "the request's head is over %d bytes",
                             REQUEST_HEAD_BYTES);
        if (!receive_by(client, deadline))
            return 0;
    }
    memcpy(client->head, client->input + client->start, size);
    client->start += size;
    if (http_request_parse(client->head, size, &client->request, err) < 0)
        return -1;
    client->body_left = client->request.length;
    client->body_done = client->body_left == 0 && !client->request.chunked;
    return 1;
}

/* Returns the next line without its end, or NULL. */
static const char *read_line(struct client *client)
{
    char *end;
    while (!(end = memchr(client->input + client->start, '\n', client->end - client->start)))
        if (is_full(client) || client_receive(client, 0) <= 0)
            return NULL;
    char *line = client->input + client->start;
    client->start += (size_t)(end - line) + 1;
    end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
    return line;
}

static bool begin_chunk(struct client *client, bool first)
{
    const char *line = first ? "" : read_line(client);
    if (!line || line[0] || !(line = read_line(client)) ||
        !http_request_chunk_size(line, &client->body_left))
        return false;
    client->body_done = client->body_left == 0;
    while (client->body_done && line && line[0]) /* Trailers are dropped. */
        line = read_line(client);
    return line;
}

ssize_t client_read_body(struct client *client, char *to, size_t room)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    bool first = !client->body_begun;
    client->body_begun = true;
    if (first && !client->replied && http_request_header(&client->request, "Expect"))
        io_write(client->fd, go_on, strlen(go_on));
    if (!client->body_done && client->body_left == 0 && !begin_chunk(client, first))
        return -1;
    if (client->body_done)
        return 0;
    if (client->start == client->end && client_receive(client, 0) <= 0)
        return -1;

    size_t size = client->end - client->start < room ? client->end - client->start : room;
    size = size < client->body_left ? size : client->body_left;
    memcpy(to, client->input + client->start, size);
    client->start += size;
    client->body_left -= size;
    client->body_done = client->body_left == 0 && !client->request.chunked;
    return (ssize_t)size;
}

bool client_has_hung_up(const struct client *client)
{
    return poll(&(struct pollfd){.fd = client->fd, .events = POLLRDHUP}, 1, 0) > 0;
}

int client_send(struct client *client, const void *data, size_t size, struct error *err)
{
    client->replied = true;
    return io_write(client->fd, data, size) < 0 ? error_set(err, ERROR_SYSTEM, "the code hung up")
                                                : 0;
}

void client_refuse(struct client *client, const struct error *why)
{
    if (client->replied)
        return;
    int status = why->kind == ERROR_REFUSED ? 403 : why->kind == ERROR_INVALID ? 400 : 502;
    bool bodiless = client->request.method && strcmp(client->request.method, "HEAD") == 0;
    OWNED_BUFFER text = {0};
    OWNED_BUFFER reply = {0};
    buffer_printf(&text, "outseal: ");
    text_append_escaped(&text, why->message, strlen(why->message));
    buffer_printf(&reply,
                  "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n",
                  status, buffer_text(&text), text.size + 1);
    if (!bodiless)
        buffer_printf(&reply, "%s\n", buffer_text(&text));
    client_send(client, reply.data, reply.size, &(struct error){0});
}

void client_linger(struct client *client)
{
    shutdown(client->fd, SHUT_WR);
    uint64_t deadline = clock_ms() + LINGER_MS;
    do
        client->start = client->end = 0;
    while (receive_by(client, deadline));
}
