/* Fuzzes the proxy's reader of HTTP requests and their bodies. The input's first byte says how much
 * each recv returns, and the rest is the stream. No socket is used. */
#include <poll.h>
#include <sys/socket.h>

#include "net/proxy/client.h"
#include "tests/fuzz/fuzz.h"

ssize_t __wrap_recv(int fd, void *to, size_t room, int flags);
int __wrap_poll(struct pollfd *waits, nfds_t count, int timeout_ms);

static struct cursor stream;
static size_t stride;

ssize_t __wrap_recv(int fd, void *to, size_t room, int flags)
{
    CHECK(room > 0);
    size_t size = stream.left < stride ? stream.left : stride;
    size = size < room ? size : room;
    cursor_copy(&stream, to, size);
    return (ssize_t)size;
}

int __wrap_poll(struct pollfd *waits, nfds_t count, int timeout_ms)
{
    return 1;
}

void fuzz_prepare(void)
{
    SEED("\7CONNECT example.org:443 HTTP/1.1\r\nHost: example.org\r\nProxy-Connection: "
         "close\r\n\r\n");
    SEED("\1POST http://example.org/a HTTP/1.1\r\nContent-Length: 3\r\nExpect: 100-continue\r\n\r\n"
         "abc\r\nHEAD / HTTP/1.0\nConnection: close\nX:\t y \n\n");
    SEED(
        "\3PUT /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\nA\r\n0123456789\r\n"
        "0\r\nTrailer: 1\r\n\r\nGET / HTTP/1.1\r\n\r\n");
    fuzz_seed_long("\xffGET /", 'a', REQUEST_HEAD_BYTES - 18,
                   " HTTP/1.1\r\n\r\nGET / HTTP/1.1\n\n");
    OWNED_BUFFER crowded = {0};
    buffer_printf(&crowded, "\xffGET / HTTP/1.1\n");
    for (size_t i = 0; i < REQUEST_MAX_HEADERS; i++)
        buffer_printf(&crowded, "a:\n");
    fuzz_seed_long(crowded.data, '\n', 1, "");
}

static bool stays_on_its_line(const char *text)
{
    for (; *text; text++)
        if (((uint8_t)*text < ' ' && *text != '\t') || *text == 0x7f)
            return false;
    return true;
}

static void write_head(const struct http_request *request, struct buffer *to)
{
    buffer_printf(to, "%s %s HTTP/1.%d\r\n", request->method, request->target,
                  !request->is_http_1_0);
    for (size_t i = 0; i < request->header_count; i++)
        buffer_printf(to, "%s: %s\r\n", request->headers[i].name, request->headers[i].value);
    buffer_printf(to, "\r\n");
}

/* The request's parts go to libcurl, which would pass on a line end in any of them. */
static void check_head(const struct http_request *request)
{
    CHECK(http_request_is_token(request->method) && stays_on_its_line(request->method));
    CHECK(request->target[0] && stays_on_its_line(request->target));
    CHECK(request->header_count <= REQUEST_MAX_HEADERS);
    size_t framings = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        const struct http_header *header = &request->headers[i];
        CHECK(header->name[0] &&
              fuzz_is_made_of(header->name, LOWER UPPER DIGITS "!#$%&'*+-.^_`|~"));
        CHECK(stays_on_its_line(header->value));
        framings += strcasecmp(header->name, "Content-Length") == 0 ||
                    strcasecmp(header->name, "Transfer-Encoding") == 0;
    }
    CHECK(framings == request->has_body);

    OWNED_BUFFER first = {0};
    OWNED_BUFFER second = {0};
    write_head(request, &first);
    OWNED_BUFFER head = fuzz_copy(first.data, first.size);
    struct http_request again;
    CHECK(http_request_head_size(head.data, head.size) == head.size);
    CHECK_OK(http_request_parse(head.data, head.size, &again, &problem));
    write_head(&again, &second);
    CHECK(fuzz_same(&first, &second));
    CHECK(again.length == request->length && again.chunked == request->chunked);
}

/* Appends each whole request as it was understood. */
static void transcribe(struct cursor input, size_t step, struct buffer *to)
{
    OWNED_MEMORY struct client *client = calloc(1, sizeof *client);
    CHECK(client);
    client->fd = -1;
    stream = input;
    stride = step;
    while (client_next_request(client, &problem) > 0) {
        check_head(&client->request);
        write_head(&client->request, to);
        char piece[61];
        ssize_t size;
        uint64_t total = 0;
        for (; (size = client_read_body(client, piece, sizeof piece)) > 0; total += (size_t)size)
            buffer_append(to, piece, (size_t)size);
        CHECK(client->start <= client->end && client->end <= sizeof client->input);
        if (size < 0)
            return;
        CHECK(client->body_done && (client->request.chunked || total == client->request.length));
        buffer_append_item(to, "");
    }
}

void fuzz_one(struct cursor input)
{
    OWNED_BUFFER at_once = {0};
    OWNED_BUFFER in_steps = {0};
    size_t step = cursor_number(&input, 1) + 1;
    transcribe(input, SIZE_MAX, &at_once);
    transcribe(input, step, &in_steps);
    CHECK(fuzz_same(&at_once, &in_steps));
}
