/* Fuzzes the parsers of addresses, hosts, URLs, no_proxy lists and registry challenges. The input
 * is a grant and a request, with a NUL between them. A single text is used as both. libcurl's URL
 * parser is the reference for where a URL leads. */
#include <curl/curl.h>
#include <stdio.h>

#include "base/http_client.h"
#include "net/egress/upstream_proxy.h"
#include "net/egress/url.h"
#include "net/registry/challenge.h"
#include "tests/fuzz/fuzz.h"

void fuzz_prepare(void)
{
    SEED("*.example.org:8443\0A.Example.ORG.:8443");
    SEED("*.example.org\0notexample.org");
    SEED("192.0.2.0/24, .example.org,*\000192.0.2.7");
    SEED("2001:db8::/32\0[2002:c000:207::1]:80");
    SEED(
        "https://example.org/v1/\0https://user:word@example.org:443/v1/a%2eb/%252e;x?q=\xc3\xa9#f");
    SEED("http://[::ffff:192.0.2.1]:81/a\0http://192.0.2.1:81/a/../b@c.example/\xef\xbc\x8e");
    SEED("Basic realm=\"a\", Bearer realm=\"https://example.org/t\\\"\",service=s\0b");
    fuzz_seed_long("http://example.org/", 'a', URL_TARGET_BYTES - 1, "#fragment");
    fuzz_seed_long("http://", 'a', URL_LOGIN_BYTES - 1, "@example.org");
}

static void check_address(const char *text)
{
    struct address address;
    struct address again;
    if (!address_parse(text, &address))
        return;
    CHECK(address_parse(address_format(&address).text, &again) && address_equal(&address, &again));
    CHECK(address_is_within(&address, text) && address_is_within(&address, "::/0"));
    CHECK(address_scope(&address) <= ADDRESS_RESERVED);
}

static void check_host(const struct host *host)
{
    struct host again;
    CHECK_OK(host_parse_grant(host_format(host).text, &again, &problem));
    CHECK(host->port > 0 && host_equal(host, &again) && host->literal == again.literal);
    if (host->literal)
        return;
    /* The resolver must not be able to take the name for an address. */
    CHECK(fuzz_is_made_of(host->name, LOWER DIGITS "-_.") && !strstr(host->name, ".."));
    CHECK(!inet_aton(host->name, &(struct in_addr){0}));
}

static void check_hosts(const char *grant, const char *text)
{
    struct host granted;
    struct host asked;
    bool has_grant = host_parse_grant(grant, &granted, &problem) == 0;
    if (has_grant)
        check_host(&granted);
    if (host_parse(text, PORT_HTTPS, &asked, &problem) < 0)
        return;
    check_host(&asked);
    bool bypassed = upstream_is_bypassed(grant, &asked);
    if (!has_grant || !host_covers(&granted, &asked))
        return;
    const char *ending = asked.name + strlen(asked.name) - strlen(granted.name);
    CHECK(bypassed || strlen(grant) >= sizeof(struct host_text));
    CHECK(granted.port == asked.port && strcmp(ending, granted.name) == 0);
    CHECK(granted.wildcard ? !asked.literal && ending[-1] == '.' : ending == asked.name);
}

static void free_handle(CURLU **handle)
{
    curl_url_cleanup(*handle);
}

static void free_part(char **part)
{
    curl_free(*part);
}

static void check_with_curl(const struct url *url, const struct url *prefix)
{
    OWNED(free_handle) CURLU *handle = curl_url();
    OWNED(free_part) char *name = NULL;
    OWNED(free_part) char *port = NULL;
    OWNED(free_part) char *path = NULL;
    if (curl_url_set(handle, CURLUPART_URL, url_format(url).text, 0) != CURLUE_OK)
        return;
    CHECK(curl_url_get(handle, CURLUPART_HOST, &name, 0) == CURLUE_OK);
    CHECK(curl_url_get(handle, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK);
    CHECK(curl_url_get(handle, CURLUPART_PATH, &path, 0) == CURLUE_OK);
    struct host host;
    CHECK_OK(host_parse(name, (uint16_t)strtoul(port, NULL, 10), &host, &problem));
    CHECK(host_equal(&host, &url->host));

    /* libcurl has resolved the dots. */
    if (!prefix || strstr(prefix->target, "/.") || strcasestr(prefix->target, "%2e"))
        return;
    size_t stem = url_stem_size(prefix);
    CHECK(strncasecmp(path, prefix->target, stem) == 0 && strchr("/", path[stem]));
}

static void check_urls(const char *grant, const char *text)
{
    static struct url prefix;
    static struct url url;
    static struct url again;
    bool has_prefix = url_parse_prefix(grant, &prefix, &problem) == 0;
    CHECK(!has_prefix || url_is_beneath(&prefix, &prefix));
    if (url_parse(text, &url, &problem) < 0)
        return;
    check_host(&url.host);
    CHECK(url.target[0] == '/' && !strchr(url_show(&url).text, '?'));
    for (const char *at = url.target; *at; at++)
        CHECK(*at > ' ' && *at < 0x7f && *at != '#');
    CHECK_OK(url_parse(url_format(&url).text, &again, &problem));
    CHECK(url_same_origin(&url, &again) && !again.login[0]);
    CHECK_TEXT(url.target, again.target);
    check_with_curl(&url, has_prefix && url_is_beneath(&prefix, &url) ? &prefix : NULL);
}

static void check_escapes(const char *text)
{
    OWNED_BUFFER escaped = {0};
    OWNED_BUFFER plain = {0};
    if (http_append_unescaped(&plain, text, strlen(text)))
        CHECK(strlen(buffer_text(&plain)) == plain.size);
    buffer_truncate(&plain, 0);
    http_append_escaped(&escaped, text);
    CHECK(fuzz_is_made_of(buffer_text(&escaped), LOWER UPPER DIGITS "-._~%"));
    CHECK(http_append_unescaped(&plain, escaped.data, escaped.size));
    CHECK_TEXT(buffer_text(&plain), text);
}

static void check_challenge(const char *header, const char *realm)
{
    OWNED_CHALLENGE found = {0};
    challenge_read(&found, header);
    CHECK(found.bearer ? !!strcasestr(header, "bearer")
                       : found.realm.size + found.service.size == 0);

    OWNED_BUFFER written = {0};
    OWNED_CHALLENGE again = {0};
    buffer_printf(&written, "Bearer realm=\"");
    for (const char *at = realm; *at; at++) {
        buffer_append(&written, "\\", *at == '"' || *at == '\\');
        buffer_append(&written, at, 1);
    }
    buffer_printf(&written, "\"");
    challenge_read(&again, written.data);
    CHECK(!again.basic && again.service.size == 0);
    CHECK_TEXT(buffer_text(&again.realm), realm);
}

void fuzz_one(struct cursor input)
{
    OWNED_MEMORY char *grant = fuzz_take_text(&input);
    OWNED_MEMORY char *asked = input.left > 0 ? fuzz_take_text(&input) : strdup(grant);
    check_address(asked);
    check_hosts(grant, asked);
    check_urls(grant, asked);
    if (strlen(asked) > 256) /* The remaining checks are slow, with a call for each byte. */
        return;
    check_escapes(asked);
    check_challenge(grant, asked);
}
