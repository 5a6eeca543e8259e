#include "net/proxy/client.h"

#include <openssl/err.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    HEAD_TIMEOUT_MS = 30000, /* Idle connections must not keep others waiting. */
    LINGER_MS = 2000,
    OUTPUT_BYTES = 132 * 1024,
};

static ssize_t receive_plain(int fd, void *to, size_t room, int timeout_ms)
{
    if (timeout_ms > 0)
        io_await(fd, timeout_ms);
    return recv(fd, to, room, timeout_ms < 0 ? 0 : MSG_DONTWAIT);
}

static int time_until(uint64_t deadline)
{
    uint64_t now = clock_ms();
    return now < deadline ? (int)(deadline - now) : 0;
}

/* OpenSSL reads from memory and not from the socket, so that it gets the hello which is already in
 * `input`, and so that no wait outlasts its deadline. Returns whether a call that gave `result`
 * should be repeated. A `deadline` of 0 is none. */
static bool feed_tls(struct client *client, int result, uint64_t deadline)
{
    char block[REQUEST_HEAD_BYTES];
    if (SSL_get_error(client->tls, result) != SSL_ERROR_WANT_READ ||
        (deadline && time_until(deadline) == 0))
        return false;
    ssize_t size =
        receive_plain(client->fd, block, sizeof block, deadline ? time_until(deadline) : -1);
    return size > 0 && BIO_write(SSL_get_rbio(client->tls), block, (int)size) == size;
}

static ssize_t receive_tls(struct client *client, void *to, size_t room, int timeout_ms)
{
    uint64_t deadline = timeout_ms < 0 ? 0 : clock_ms() + (uint64_t)timeout_ms;
    int size;
    ERR_clear_error();
    while ((size = SSL_read(client->tls, to, (int)room)) <= 0 && feed_tls(client, size, deadline))
        ;
    return size > 0 ? size : 0;
}

ssize_t client_receive(struct client *client, int timeout_ms)
{
    memmove(client->input, client->input + client->start, client->end - client->start);
    client->end -= client->start;
    client->start = 0;
    char *to = client->input + client->end;
    size_t room = sizeof client->input - client->end;
    ssize_t got = client->tls ? receive_tls(client, to, room, timeout_ms)
                              : receive_plain(client->fd, to, room, timeout_ms);
    client->end += got > 0 ? (size_t)got : 0;
    return got;
}

bool client_await_input(struct client *client)
{
    return client->start < client->end || client_receive(client, HEAD_TIMEOUT_MS) > 0;
}

bool client_start_tls(struct client *client, SSL *tls)
{
    uint64_t deadline = clock_ms() + HEAD_TIMEOUT_MS;
    int size = (int)(client->end - client->start);
    if (!(client->tls = tls))
        return false;
    /* The records of one write are sent together. */
    BIO *buffered = BIO_new(BIO_f_buffer());
    SSL_set0_wbio(tls, buffered);
    if (!buffered || !BIO_set_write_buffer_size(buffered, OUTPUT_BYTES) ||
        !BIO_next(BIO_push(buffered, BIO_new_socket(client->fd, BIO_NOCLOSE))))
        return false;
    SSL_set0_rbio(tls, BIO_new(BIO_s_mem()));
    if (BIO_write(SSL_get_rbio(tls), client->input + client->start, size) != size)
        return false;
    client->start = client->end;
    int result;
    ERR_clear_error();
    while ((result = SSL_accept(tls)) <= 0 && feed_tls(client, result, deadline))
        ;
    return result > 0;
}

static bool send_all(struct client *client, const void *data, size_t size)
{
    if (!client->tls)
        return io_write(client->fd, data, size) == 0;
    ERR_clear_error();
    return SSL_write_ex(client->tls, data, size, &(size_t){0}) &&
           BIO_flush(SSL_get_wbio(client->tls)) > 0;
}

static bool is_full(const struct client *client)
{
    return client->end - client->start == sizeof client->input;
}

static bool receive_by(struct client *client, uint64_t deadline)
{
    int timeout_ms = time_until(deadline);
    return timeout_ms > 0 && client_receive(client, timeout_ms) > 0;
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
        if (is_full(client) || client_receive(client, -1) <= 0)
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
        send_all(client, go_on, strlen(go_on));
    if (!client->body_done && client->body_left == 0 && !begin_chunk(client, first))
        return -1;
    if (client->body_done)
        return 0;
    if (client->start == client->end && client_receive(client, -1) <= 0)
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
    return send_all(client, data, size) ? 0 : error_set(err, ERROR_SYSTEM, "the code hung up");
}

int client_confirm_tunnel(struct client *client, struct error *err)
{
    static const char connected[] = "HTTP/1.1 200 Connected\r\n\r\n";
    return client_send(client, connected, strlen(connected), err);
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

void client_close(struct client *client, bool whole)
{
    if (client->tls && whole && SSL_is_init_finished(client->tls))
        SSL_shutdown(client->tls);
    SSL_free(TAKE(client->tls));
    shutdown(client->fd, SHUT_WR);
    uint64_t deadline = clock_ms() + LINGER_MS;
    do
        client->start = client->end = 0;
    while (receive_by(client, deadline));
    close(client->fd);
}
