#include "net/egress/read_only.h"

#include <ctype.h>
#include <string.h>
#include <zlib.h>

#include "net/egress/rules.h"

#define GIT_FETCH_PATH "/git-upload-pack"
#define GIT_FETCH_TYPE "application/x-git-upload-pack-request"
#define HEX_DIGITS "0123456789abcdef"

enum {
    GIT_LENGTH_DIGITS = 4,
    GIT_MAX_LINE_BYTES = 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

/* Frameworks take the method from headers and parameters such as X-HTTP-Method-Override, _method
 * and $httpMethod, and many ignore the case and the punctuation of those names. */
static bool overrides_method(const char *name, size_t size)
{
    static const char names[] = " xhttpmethodoverride xhttpmethod xmethodoverride xmethod"
                                " xoriginalmethod xforwardedmethod httpmethodoverride"
                                " methodoverride httpmethod ";
    char letters[32] = "";
    size_t count = 0;
    for (size_t i = 0; i < size && name[i] != '[' && count < sizeof letters - 1; i++)
        if (isalnum((uint8_t)name[i]))
            letters[count++] = name[i];
    /* A plain parameter named "method" is common in APIs that only read. */
    return egress_rules_lists(names, letters) ||
           (strcasecmp(letters, "method") == 0 && !isalpha((uint8_t)name[0]));
}

static bool query_overrides_method(const struct url *url)
{
    char name[URL_TARGET_BYTES + 1];
    for (const char *at = url->target + url_path_size(url); *at; at += strcspn(at, "&;")) {
        size_t size = strcspn(++at, "=&;");
        memcpy(name, at, size);
        if (overrides_method(name, url_decode(name, size)))
            return true;
    }
    return false;
}

static bool is_git_fetch(const struct http_request *request, const struct url *url)
{
    const char *type = http_request_header(request, "Content-Type") ?: "";
    return strcmp(request->method, "POST") == 0 && strcmp(type, GIT_FETCH_TYPE) == 0 &&
           strcmp(strrchr(url->target, '/'), GIT_FETCH_PATH) == 0 && !strpbrk(url->target, "?;") &&
           url_path_is_plain(url);
}

enum read_only_verdict read_only_check_head(const struct http_request *request,
                                            const struct url *url, struct error *err)
{
    for (const struct http_header *header = request->headers;
         header < request->headers + request->header_count; header++)
        if (strcasecmp(header->name, "Upgrade") == 0 ||
            overrides_method(header->name, strlen(header->name)))
            return error_set(err, ERROR_REFUSED, "it takes no %s header", header->name);
    if (query_overrides_method(url))
        return error_set(err, ERROR_REFUSED, "it takes no query that overrides the method");
    if (is_git_fetch(request, url))
        return READ_ONLY_GIT_FETCH;
    if (!http_request_is_get_or_head(request))
        return error_set(err, ERROR_REFUSED, "it takes no %s", request->method);
    if (request->chunked || request->length > 0)
        return error_set(err, ERROR_REFUSED, "it takes no %s with a body", request->method);
    return READ_ONLY_ALLOWED;
}

static int decompress(struct buffer *body, struct error *err)
{
    OWNED_BUFFER plain = {0};
    z_stream stream = {.next_in = (Bytef *)body->data, .avail_in = (uInt)body->size};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (status == Z_OK && plain.size <= GIT_FETCH_MAX_BYTES && !plain.failed) {
        Bytef block[16 * 1024];
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_append(&plain, block, sizeof block - stream.avail_out);
    }
    inflateEnd(&stream);
    if (buffer_check(&plain, err) < 0)
        return -1;
    if (plain.size <= GIT_FETCH_MAX_BYTES && (status != Z_STREAM_END || stream.avail_in > 0))
        return error_set(err, ERROR_REFUSED, "the git fetch is not proper gzip");
    buffer_free(body);
    *body = plain;
    plain = (struct buffer){0};
    return 0;
}

enum git_argument {
    GIT_OBJECT,
    GIT_OBJECT_AND_CAPABILITIES,
    GIT_NUMBER,
    GIT_WORD,
};

/* These are the lines of a fetch in versions 0 to 2 of git's protocol. A server option is not among
 * them, since it is free text for the server's hooks. */
static const struct {
    const char *start;
    enum git_argument argument;
} git_lines[] = {
    {"want ", GIT_OBJECT_AND_CAPABILITIES},
    {"have ", GIT_OBJECT},
    {"shallow ", GIT_OBJECT},
    {"oid ", GIT_OBJECT},
    {"deepen ", GIT_NUMBER},
    {"deepen-since ", GIT_NUMBER},
    {"deepen-not ", GIT_WORD},
    {"filter ", GIT_WORD},
    {"ref-prefix ", GIT_WORD},
    {"want-ref ", GIT_WORD},
    {"packfile-uris ", GIT_WORD},
    {"agent=", GIT_WORD},
    {"object-format=", GIT_WORD},
    {"session-id=", GIT_WORD},
    {"promisor-remote=", GIT_WORD},
};

static const char git_words[] = " command=fetch command=ls-refs command=object-info"
                                " command=bundle-uri done deepen-relative include-tag no-progress"
                                " ofs-delta peel sideband-all size symrefs thin-pack unborn"
                                " wait-for-done ";

static bool is_git_argument(enum git_argument kind, const char *text)
{
    size_t digits = strspn(text, kind == GIT_NUMBER ? "0123456789" : HEX_DIGITS);
    if (kind == GIT_WORD)
        return !strchr(text, ' ');
    if (kind == GIT_NUMBER)
        return digits > 0 && digits <= 20 && !text[digits];
    return (digits == 40 || digits == 64) &&
           (!text[digits] || (kind == GIT_OBJECT_AND_CAPABILITIES && text[digits] == ' '));
}

static bool is_git_line(const char *data, size_t size)
{
    char line[GIT_MAX_LINE_BYTES + 1];
    size -= size > 0 && data[size - 1] == '\n';
    if (size > GIT_MAX_LINE_BYTES)
        return false;
    for (size_t i = 0; i < size; i++)
        if (iscntrl((uint8_t)(line[i] = data[i])))
            return false;
    line[size] = '\0';
    for (size_t i = 0; i < COUNT_OF(git_lines); i++)
        if (strncmp(line, git_lines[i].start, strlen(git_lines[i].start)) == 0)
            return is_git_argument(git_lines[i].argument, line + strlen(git_lines[i].start));
    return !strchr(line, ' ') && egress_rules_lists(git_words, line);
}

/* Each packet begins with its length in hex. The lengths 0 and 1 mark an end and a division. */
static bool is_git_request(const struct buffer *body)
{
    struct cursor rest = {.at = buffer_text(body), .left = body->size};
    do {
        char digits[GIT_LENGTH_DIGITS + 1] = "";
        cursor_copy(&rest, digits, GIT_LENGTH_DIGITS);
        size_t length = strtoul(digits, NULL, 16);
        if (strspn(digits, HEX_DIGITS) != GIT_LENGTH_DIGITS ||
            (length > 1 && length <= GIT_LENGTH_DIGITS))
            return false;
        const char *line = length > 1 ? cursor_take(&rest, length - GIT_LENGTH_DIGITS) : NULL;
        if (rest.failed || (line && !is_git_line(line, length - GIT_LENGTH_DIGITS)))
            return false;
    } while (rest.left > 0);
    return true;
}

int read_only_check_git_fetch(const struct http_request *request, struct buffer *body,
                              struct error *err)
{
    const char *encoding = http_request_header(request, "Content-Encoding");
    if (encoding && !egress_rules_lists(" gzip x-gzip ", encoding))
        return error_set(err, ERROR_REFUSED, "a git fetch can be compressed only with gzip");
    if (encoding && body->size <= GIT_FETCH_MAX_BYTES && decompress(body, err) < 0)
        return -1;
    if (body->size > GIT_FETCH_MAX_BYTES)
        return error_set(err, ERROR_REFUSED, "the git fetch is over %d bytes", GIT_FETCH_MAX_BYTES);
    return is_git_request(body) ? 0 : error_set(err, ERROR_REFUSED, "the body is not a git fetch");
}
