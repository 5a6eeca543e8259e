#include "net/egress/host_match.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    LABEL_BYTES = 63,
};

static int not_a_host(const char *text, const char *advice, struct error *err)
{
    return error_set(err, ERROR_INVALID, "'%s' is not a host; %s", text, advice);
}

static bool read_port(const char *text, uint16_t *port)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long number = strtoul(text, NULL, 10);
    *port = (uint16_t)number;
    return digits > 0 && !text[digits] && number > 0 && number <= UINT16_MAX;
}

static bool is_number(const char *label)
{
    bool hex = strncmp(label, "0x", 2) == 0;
    const char *digits = label + (hex ? 2 : 0);
    return !digits[strspn(digits, hex ? "0123456789abcdef" : "0123456789")];
}

/* Normalises a name in place. Returns advice on what is wrong with it, or NULL if it is valid. */
static const char *normalise_name(char *name)
{
    size_t size = strlen(name);
    if (size > 0 && name[size - 1] == '.')
        name[size - 1] = '\0';
    for (char *at = name; *at; at++) {
        if ((uint8_t)*at > 0x7f)
            return "write an international name in its xn-- form";
        *at = (char)tolower(*at);
    }
    for (const char *label = name;; label += size + 1) {
        size = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (size == 0 || size > LABEL_BYTES || (label[size] && label[size] != '.'))
            return "write it like example.org or example.org:8443, one at a time";
        if (!label[size])
            return is_number(label) ? "write an IPv4 address as four plain numbers" : NULL;
    }
}

struct host host_of_address(const struct address *address, uint16_t port)
{
    struct host host = {.port = port, .literal = true, .address = *address};
    snprintf(host.name, sizeof host.name, "%s", address_format(address).text);
    return host;
}

int host_parse(const char *text, uint16_t port, struct host *host, struct error *err)
{
    struct address address;
    bool bracketed = text[0] == '[';
    bool bare = address_parse(text, &address);
    const char *name = text + bracketed;
    size_t size = bare ? strlen(name) : strcspn(name, bracketed ? "]" : ":");
    if (size > HOST_NAME_BYTES || (bracketed && !name[size]))
        return not_a_host(text, bracketed ? "close its bracket" : "it is too long", err);
    const char *rest = name + size + bracketed;
    if (*rest ? *rest != ':' || !read_port(rest + 1, &port) : port == 0)
        return not_a_host(text, "end it in a colon and a port from 1 to 65535", err);

    *host = (struct host){.port = port};
    memcpy(host->name, name, size);
    bool literal = address_parse(host->name, &address);
    if (bracketed && (!literal || !strchr(host->name, ':')))
        return not_a_host(text, "brackets hold an IPv6 address, with no zone", err);
    if (literal)
        *host = host_of_address(&address, port);
    const char *advice = literal ? NULL : normalise_name(host->name);
    return advice ? not_a_host(text, advice, err) : 0;
}

int host_parse_grant(const char *text, struct host *host, struct error *err)
{
    bool wildcard = strncmp(text, "*.", 2) == 0;
    const char *rest = text + (wildcard ? 2 : 0);
    /* The message does not quote the text, which may hold a password. */
    if (strpbrk(text, "/@"))
        return error_set(err, ERROR_INVALID,
                         "that is a URL or a range, not a host; write HOST or HOST:PORT alone");
    if (strchr(rest, '*'))
        return not_a_host(text, "a star stands only before a domain, as in *.example.org", err);
    if (host_parse(rest, PORT_HTTPS, host, err) < 0)
        return -1;
    host->wildcard = wildcard;
    return wildcard && host->literal ? not_a_host(text, "an address takes no star", err) : 0;
}

struct host_text host_format_short(const struct host *host, uint16_t usual)
{
    struct host_text out;
    bool six = strchr(host->name, ':');
    int size = snprintf(out.text, sizeof out.text, "%s%s%s",
                        host->wildcard ? "*."
                        : six          ? "["
                                       : "",
                        host->name, six ? "]" : "");
    if (host->port != usual)
        snprintf(out.text + size, sizeof out.text - (size_t)size, ":%u", host->port);
    return out;
}

struct host_text host_format(const struct host *host)
{
    return host_format_short(host, 0);
}

bool host_equal(const struct host *a, const struct host *b)
{
    return a->port == b->port && a->wildcard == b->wildcard && strcmp(a->name, b->name) == 0;
}

bool host_covers(const struct host *granted, const struct host *asked)
{
    if (host_equal(granted, asked))
        return true;
    size_t domain = strlen(granted->name);
    size_t whole = strlen(asked->name);
    return granted->wildcard && granted->port == asked->port && whole > domain &&
           asked->name[whole - domain - 1] == '.' &&
           strcmp(asked->name + whole - domain, granted->name) == 0;
}

bool hosts_cover(const struct buffer *granted, const struct host *asked)
{
    BUFFER_EACH (const struct host, host, granted)
        if (host_covers(host, asked))
            return true;
    return false;
}

bool host_is_loopback(const struct host *host)
{
    return host->literal ? address_is_loopback(&host->address)
                         : !host->wildcard && strcmp(host->name, "localhost") == 0;
}

bool host_is_private_address(const struct host *host)
{
    return host->literal && address_scope(&host->address) != ADDRESS_PUBLIC;
}
