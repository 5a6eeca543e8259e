#include "net/egress/read_only.h"

#include <ctype.h>
#include <string.h>
#include <zlib.h>

#include "net/egress/git_request.h"
#include "net/egress/rules.h"

#define GIT_FETCH_PATH "/git-upload-pack"
#define GIT_FETCH_TYPE "application/x-git-upload-pack-request"
#define GIT_PUSH_QUERY "?service=git-receive-pack"

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

/* Returns whether a list such as " xmethod " has the name of a header or a parameter. Many
 * frameworks ignore the case and the punctuation of a name, and an index such as [0] after it. */
static bool lists_loosely(const char *names, const char *name, size_t size)
{
    char letters[32] = "";
    size_t count = 0;
    for (size_t i = 0; i < size && (name[i] != '[' || count == 0) && count < sizeof letters - 1;
         i++)
        if (isalnum((uint8_t)name[i]))
            letters[count++] = name[i];
    return egress_rules_lists(names, letters);
}

/* Frameworks take the method from headers and parameters such as X-HTTP-Method-Override, _method
 * and $httpMethod. */
static bool overrides_method(const char *name, size_t size)
{
    static const char names[] = " xhttpmethodoverride xhttpmethod xmethodoverride xmethod"
                                " xoriginalmethod xforwardedmethod httpmethodoverride"
                                " methodoverride httpmethod ";
    /* A plain parameter named "method" is common in APIs that only read. */
    return lists_loosely(names, name, size) ||
           (lists_loosely(" method ", name, size) && !isalpha((uint8_t)name[0]));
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

/* A server must not be able to take the POST for one to another path, or of another type. */
static bool is_git_fetch(const struct http_request *request, const struct url *url)
{
    static const char *const path_ends[] = {"?", ";", "%3f", "%3b", "%23", "%25"};
    static const char other_paths[] = " xoriginalurl xoriginaluri xrewriteurl xforwardeduri ";
    size_t types = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        const char *name = request->headers[i].name;
        types += lists_loosely(" contenttype ", name, strlen(name));
        if (lists_loosely(other_paths, name, strlen(name)))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(path_ends); i++)
        if (strcasestr(url->target, path_ends[i]))
            return false;
    return strcmp(request->method, "POST") == 0 && types == 1 &&
           strcmp(http_request_header(request, "Content-Type") ?: "", GIT_FETCH_TYPE) == 0 &&
           strcmp(strrchr(url->target, '/'), GIT_FETCH_PATH) == 0 && url_path_is_plain(url);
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
    /* Git shows the reason for a refusal only at this first request of a push. */
    if (strcmp(url->target + url_path_size(url), GIT_PUSH_QUERY) == 0)
        return error_set(err, ERROR_REFUSED, "it takes no git push");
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
    return git_request_is_valid(body)
               ? 0
               : error_set(err, ERROR_REFUSED, "the body is not a git fetch");
}
