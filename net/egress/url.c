#include "net/egress/url.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    MAX_DECODINGS = 4,
};

bool url_is_http(const char *text)
{
    return strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0;
}

static uint16_t usual_port(const struct url *url)
{
    return url->tls ? PORT_HTTPS : PORT_HTTP;
}

static int too_long(struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "the URL is too long; its path and query may have %d bytes", URL_TARGET_BYTES);
}

int url_set_target(struct url *url, const char *text, struct error *err)
{
    size_t size = 0;
    if (text[0] != '/')
        url->target[size++] = '/';
    for (const char *at = text; *at && *at != '#'; at++) {
        uint8_t byte = (uint8_t)*at;
        bool plain = byte > ' ' && byte < 0x7f;
        if (byte < ' ' || byte == 0x7f)
            return error_set(err, ERROR_INVALID, "the URL has a control character; remove it");
        if (size + (plain ? 1 : 3) > URL_TARGET_BYTES)
            return too_long(err);
        size += (size_t)snprintf(url->target + size, 4, plain ? "%c" : "%%%02X", byte);
    }
    url->target[size] = '\0';
    return 0;
}

int url_parse(const char *text, struct url *url, struct error *err)
{
    if (!url_is_http(text))
        return error_set(err, ERROR_INVALID,
                         "that is not a URL; begin it with https:// or http://");
    *url = (struct url){.tls = text[4] != ':'};
    const char *authority = strchr(text, '/') + 2;
    const char *end = authority + strcspn(authority, "/?#");
    const char *sign = memrchr(authority, '@', (size_t)(end - authority));
    const char *host = sign ? sign + 1 : authority;
    struct host_text name;
    if (host - authority > URL_LOGIN_BYTES || (size_t)(end - host) >= sizeof name.text)
        return too_long(err);
    memcpy(url->login, authority, sign ? (size_t)(sign - authority) : 0);
    snprintf(name.text, sizeof name.text, "%.*s", (int)(end - host), host);

    bool unbracketed = name.text[0] != '[' && strchr(name.text, ':') != strrchr(name.text, ':');
    if (unbracketed || memchr(authority, '\\', (size_t)(end - authority)) ||
        host_parse(name.text, usual_port(url), &url->host, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "the URL's host or port is malformed; write it like "
                         "https://example.org:8443/path, in ASCII");
    return url_set_target(url, end, err);
}

int url_parse_typed(const char *text, struct url *url, struct error *err)
{
    if (url_parse(text, url, err) < 0)
        return -1;
    /* In USER:123/REST@HOST, the start of the password is parsed as a port, and the real host as
     * part of the path. */
    const char *sign = url->target + 1 + strcspn(url->target + 1, "/@?");
    struct host_text after;
    struct host host;
    snprintf(after.text, sizeof after.text, "%.*s", (int)strcspn(sign, "/?"), sign);
    if (!url->login[0] && url->host.port != usual_port(url) && sign > url->target + 1 &&
        after.text[0] == '@' && strchr(after.text, '.') &&
        host_parse(after.text + 1, PORT_HTTPS, &host, err) == 0)
        return error_set(err, ERROR_INVALID,
                         "the URL may have a slash in its password; write that as %%2F, or an @ in "
                         "a path as %%40");
    return 0;
}

size_t url_path_size(const struct url *url)
{
    return strcspn(url->target, "?");
}

size_t url_stem_size(const struct url *url)
{
    size_t size = url_path_size(url);
    return size - (url->target[size - 1] == '/');
}

size_t url_decode(char *path, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        bool escape = path[i] == '%' && i + 2 < size && isxdigit((uint8_t)path[i + 1]) &&
                      isxdigit((uint8_t)path[i + 2]);
        path[kept++] =
            (char)(escape ? strtol((char[]){path[i + 1], path[i + 2], 0}, NULL, 16) : path[i]);
        i += escape ? 2 : 0;
    }
    return kept;
}

/* Servers differ in how often they decode, in whether a backslash divides names, and in whether
 * they drop ";parameters", spaces or extra dots from a name. This reads the path as the most
 * lenient server would. */
bool url_path_is_plain(const struct url *url)
{
    /* Some servers turn these characters into dots and slashes. */
    static const char *const lookalikes[] = {"%u00",     "%uff",     "%u2",      "\u2024",
                                             "\u2025",   "\ufe30",   "\ufe52",   "\uff0e",
                                             "..\uff0f", "\uff0f..", "..\uff3c", "\uff3c.."};
    char path[URL_TARGET_BYTES + 1];
    size_t size = url_path_size(url);
    memcpy(path, url->target, size);
    for (size_t round = 0, before = 0; size != before; round++) {
        if (round > MAX_DECODINGS)
            return false;
        before = size;
        size = url_decode(path, size);
    }
    path[size] = '\0';
    if (!text_is_utf8(path, size))
        return false;
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
        if (strcasestr(path, lookalikes[i]))
            return false;
    for (size_t i = 0; i < size; i++) {
        if ((uint8_t)path[i] < ' ')
            return false;
        if (path[i] != '/' && path[i] != '\\')
            continue;
        const char *name = path + i + 1;
        size_t dots = strspn(name, ". ");
        if (memmem(name, dots, "..", 2) && (!name[dots] || strchr("/\\;?#", name[dots])))
            return false;
    }
    return true;
}

int url_parse_prefix(const char *text, struct url *url, struct error *err)
{
    if (url_parse_typed(text, url, err) < 0)
        return -1;
    if (url->login[0] || url->target[url_path_size(url)])
        return error_set(err, ERROR_INVALID,
                         "the URL has a login or a query; give just its host and path, and put a "
                         "credential in policy.json");
    if (!url_path_is_plain(url) || strchr(url->target, '*'))
        return error_set(err, ERROR_INVALID,
                         "the URL's path has '..' or '*'; write the folder that all lies beneath");
    return 0;
}

bool url_is_insecure(const struct url *url)
{
    return !url->tls && !host_is_loopback(&url->host);
}

bool url_same_origin(const struct url *a, const struct url *b)
{
    return a->tls == b->tls && host_equal(&a->host, &b->host);
}

bool url_is_beneath(const struct url *prefix, const struct url *url)
{
    size_t stem = url_stem_size(prefix);
    return url_same_origin(prefix, url) && strncmp(prefix->target, url->target, stem) == 0 &&
           (url_path_size(url) == stem || url->target[stem] == '/') && url_path_is_plain(url);
}

static struct url_text format(const struct url *url, size_t size)
{
    struct url_text out;
    snprintf(out.text, sizeof out.text, "%s://%s%.*s", url->tls ? "https" : "http",
             host_format_short(&url->host, usual_port(url)).text, (int)size, url->target);
    return out;
}

struct url_text url_format(const struct url *url)
{
    return format(url, URL_TARGET_BYTES);
}

struct url_text url_show(const struct url *url)
{
    return format(url, url_path_size(url));
}

void url_append_base(struct buffer *to, const struct url *prefix)
{
    struct url base = *prefix;
    base.target[url_stem_size(prefix)] = '\0';
    buffer_printf(to, "%s", url_format(&base).text);
}
