/* Fuzzes the checks that keep a host read-only. The input is a request's head and then its body. */
#include <zlib.h>

#include "net/egress/git_request.h"
#include "net/egress/read_only.h"
#include "tests/fuzz/fuzz.h"

#define FETCH_HEAD \
    "POST /a.git/git-upload-pack HTTP/1.1\r\nContent-Type: " \
    "application/x-git-upload-pack-request\r\n"
#define OBJECT "0123456789abcdef0123456789abcdef01234567"
#define FETCH "0012command=fetch\n000bagent=a00010032want " OBJECT "\n000cdeepen 10009done\n0000"

static void append_gzip(const char *data, size_t size, struct buffer *to)
{
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = (uInt)size};
    CHECK(deflateInit2(&stream, 1, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, size);
    stream.next_out = buffer_extend(to, stream.avail_out);
    CHECK(stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END);
    buffer_truncate(to, to->size - stream.avail_out);
    deflateEnd(&stream);
}

void fuzz_prepare(void)
{
    OWNED_BUFFER fetch = fuzz_copy(FETCH, strlen(FETCH));
    CHECK(git_request_is_valid(&fetch));
    SEED(FETCH_HEAD "\r\n" FETCH);
    SEED(FETCH_HEAD "\r\n0036want " OBJECT " a=b\n0011filter tree:000000032have " OBJECT
                    "\n0009done\n");
    SEED(FETCH_HEAD
         "X-Original-URL: /\r\n\r\n0014command=ls-refs\n00010008peel0010ref-prefix a0000");
    SEED("GET /a?method=b&%5Fmethod[]=PUT;c HTTP/1.1\r\nContent-Length: 0\r\n\r\n");
    SEED("HEAD / HTTP/1.1\r\nX-HTTP-Method: PUT\r\nUpgrade: a\r\nTransfer-Encoding: "
         "chunked\r\n\r\n");
    fuzz_seed_long(FETCH_HEAD "\r\n0404agent=", 'a', 1018, "0011command=fetch0000");
    OWNED_BUFFER compressed = {0};
    buffer_printf(&compressed, FETCH_HEAD "Content-Encoding: gzip\r\n\r\n");
    append_gzip(fetch.data, fetch.size, &compressed);
    fuzz_seed(compressed.data, compressed.size);
}

static void check_allowed_head(const struct http_request *request, const struct url *url,
                               enum read_only_verdict verdict)
{
    static const char *const forbidden[] = {"Upgrade", "X-HTTP-Method-Override", "X-HTTP-Method",
                                            "X-Method-Override"};
    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        CHECK(!http_request_header(request, forbidden[i]));
    const char *query = url->target + url_path_size(url);
    CHECK(strncasecmp(query, "?_method=", 9) != 0 && !strcasestr(query, "&_method="));
    if (verdict == READ_ONLY_ALLOWED) {
        CHECK(strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0);
        CHECK(!request->chunked && request->length == 0);
        return;
    }
    CHECK_TEXT(request->method, "POST");
    CHECK_TEXT(strrchr(url->target, '/'), "/git-upload-pack");
    CHECK(!query[0] && !strstr(url->target, "/../"));
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, "Content-Type") == 0)
            CHECK_TEXT(request->headers[i].value, "application/x-git-upload-pack-request");
}

/* An accepted body is whole packets of text. None begins with an object's id, as a push's does. */
static void check_packets(const struct buffer *body)
{
    CHECK(body->size > 0 && body->size <= GIT_FETCH_MAX_BYTES);
    size_t commands = 0;
    for (struct cursor rest = {.at = body->data, .left = body->size}; rest.left > 0;) {
        char digits[5] = "";
        cursor_copy(&rest, digits, 4);
        CHECK(!rest.failed && strlen(digits) == 4 && fuzz_is_made_of(digits, DIGITS "abcdef"));
        size_t length = strtoul(digits, NULL, 16);
        if (length < 2)
            continue;
        CHECK(length > 4 && length - 4 <= rest.left);
        OWNED_MEMORY char *line = strndup(cursor_take(&rest, length - 4), length - 4);
        CHECK(line && strlen(line) == length - 4 && strcspn(line, "\r\n") + 1 >= length - 4);
        CHECK(strspn(line, DIGITS "abcdef") < 4 && strncmp(line, "server-option", 13) != 0);
        commands += strncmp(line, "command=", 8) == 0;
    }
    CHECK(commands <= 1);
}

/* Compression must change neither the verdict nor what the server gets. */
static void check_body(struct cursor input)
{
    static const struct http_request plain;
    static const struct http_request packed = {.headers = {{"Content-Encoding", "gzip"}},
                                               .header_count = 1};
    OWNED_BUFFER body = fuzz_copy(input.at, input.left);
    OWNED_BUFFER compressed = {0};
    append_gzip(input.at, input.left, &compressed);
    int result = read_only_check_git_fetch(&plain, &body, &problem);
    CHECK(read_only_check_git_fetch(&packed, &compressed, &problem) == result);
    if (result < 0)
        return;
    CHECK(fuzz_same(&body, &compressed));
    check_packets(&body);
    buffer_printf(&compressed, "0008PACK");
    CHECK(!git_request_is_valid(&compressed));
}

void fuzz_one(struct cursor input)
{
    static struct url url;
    struct http_request request;
    size_t size = input.left > 0 ? http_request_head_size(input.at, input.left) : 0;
    if (size == 0)
        return;
    OWNED_BUFFER head = fuzz_copy(cursor_take(&input, size), size);
    check_body(input);
    if (http_request_parse(head.data, head.size, &request, &problem) < 0 ||
        url_set_target(&url, request.target, &problem) < 0)
        return;
    enum read_only_verdict verdict = read_only_check_head(&request, &url, &problem);
    if (verdict != READ_ONLY_DENIED)
        check_allowed_head(&request, &url, verdict);
    OWNED_BUFFER body = fuzz_copy(input.at, input.left);
    if (verdict == READ_ONLY_GIT_FETCH && read_only_check_git_fetch(&request, &body, &problem) == 0)
        check_packets(&body);
}
