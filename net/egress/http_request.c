#include "net/egress/http_request.h"

#include <ctype.h>
#include <string.h>

#include "base/auto_cleanup.h"

static int malformed(const char *what, struct error *err)
{
    return error_set(err, ERROR_INVALID, "this is not a proper HTTP/1 request: %s", what);
}

size_t http_request_head_size(const char *data, size_t size)
{
    const char *crlf = memmem(data, size, "\n\r\n", 3);
    const char *bare = memmem(data, crlf ? (size_t)(crlf - data) + 1 : size, "\n\n", 2);
    return bare ? (size_t)(bare - data) + 2 : crlf ? (size_t)(crlf - data) + 3 : 0;
}

bool http_request_is_token(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((uint8_t)*at > 0x7f || (!isalnum(*at) && !strchr("!#$%&'*+-.^_`|~", *at)))
            return false;
    return text[0];
}

bool http_request_is_hop_header(const char *name)
{
    static const char *const names[] = {
        "Connection", "Content-Length", "Expect",  "Host",    "Keep-Alive",
        "TE",         "Trailer",        "Upgrade", "Alt-Svc", "Transfer-Encoding",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return strncasecmp(name, "Proxy-", 6) == 0;
}

/* Returns the next line without its end, or NULL if it has a control character. */
static char *take_line(char **rest)
{
    char *line = strsep(rest, "\n");
    size_t size = strlen(line);
    if (size > 0 && line[size - 1] == '\r')
        line[--size] = '\0';
    for (size_t i = 0; i < size; i++)
        if (((uint8_t)line[i] < ' ' && line[i] != '\t') || line[i] == 0x7f)
            return NULL;
    return line;
}

static bool read_first_line(char *line, struct http_request *request)
{
    request->method = strsep(&line, " ");
    request->target = strsep(&line, " ");
    request->is_http_1_0 = line && strcmp(line, "HTTP/1.0") == 0;
    return line && (request->is_http_1_0 || strcmp(line, "HTTP/1.1") == 0) &&
           http_request_is_token(request->method) && strlen(request->method) <= 32 &&
           request->target[0];
}

static int add_header(char *line, struct http_request *request, struct error *err)
{
    char *value = line;
    const char *name = strsep(&value, ":");
    if (!value || !http_request_is_token(name))
        return malformed("a header is malformed", err);
    if (request->header_count == REQUEST_MAX_HEADERS)
        return malformed("it has too many headers", err);
    if (http_request_is_hop_header(name) && !strcasestr(name, "Connection") &&
        http_request_header(request, name))
        return malformed("a header that frames it comes twice", err);
    value += strspn(value, " \t");
    for (char *end = value + strlen(value); end > value && isblank((uint8_t)end[-1]);)
        *--end = '\0';
    request->headers[request->header_count++] = (struct http_header){name, value};
    return 0;
}

static int read_framing(struct http_request *request, struct error *err)
{
    const char *length = http_request_header(request, "Content-Length");
    const char *coding = http_request_header(request, "Transfer-Encoding");
    const char *connection = http_request_header(request, "Connection");
    request->closes = request->is_http_1_0 || (connection && strcasestr(connection, "close"));
    request->has_body = length || coding;
    request->chunked = coding;
    if (coding && (length || request->is_http_1_0 || strcasecmp(coding, "chunked") != 0))
        return malformed("give a body either a Content-Length or plain chunks", err);
    if (!length)
        return 0;
    size_t digits = strspn(length, "0123456789");
    request->length = strtoull(length, NULL, 10);
    return digits == 0 || digits > 15 || length[digits] ? malformed("its length is no number", err)
                                                        : 0;
}

int http_request_parse(char *head, size_t size, struct http_request *request, struct error *err)
{
    *request = (struct http_request){0};
    if (size == 0 || memchr(head, '\0', size))
        return malformed("it has a control character", err);
    head[size - 1] = '\0';
    char *rest = head;
    char *line = take_line(&rest);
    if (!line || !read_first_line(line, request))
        return malformed("its first line is malformed", err);
    while (rest) {
        line = take_line(&rest);
        if (!line)
            return malformed("it has a control character", err);
        if (line[0] && add_header(line, request, err) < 0)
            return -1;
    }
    return read_framing(request, err);
}

const char *http_request_header(const struct http_request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0)
            return request->headers[i].value;
    return NULL;
}

bool http_request_is_get_or_head(const struct http_request *request)
{
    return strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
}

bool http_request_chunk_size(const char *line, uint64_t *size)
{
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    *size = strtoull(line, NULL, 16);
    return digits > 0 && digits <= 12 && (!line[digits] || strchr("; \t", line[digits]));
}
