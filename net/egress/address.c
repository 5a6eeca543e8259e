#include "net/egress/address.h"

#include <stdio.h>
#include <string.h>

#include "base/auto_cleanup.h"

enum {
    IPV4_AT = 12,
};

/* These ranges come from IANA's registries of special addresses, and the first match decides. The
 * documentation ranges count as public, because tests need a public address that nobody owns. */
static const struct {
    const char *range;
    enum address_scope scope;
} ranges[] = {
    {"0.0.0.0/8", ADDRESS_LOOPBACK}, /* Linux connects 0.0.0.0 and :: to this host. */
    {"127.0.0.0/8", ADDRESS_LOOPBACK},
    {"10.0.0.0/8", ADDRESS_PRIVATE},
    {"172.16.0.0/12", ADDRESS_PRIVATE},
    {"192.168.0.0/16", ADDRESS_PRIVATE},
    {"100.64.0.0/10", ADDRESS_PRIVATE},
    {"198.18.0.0/15", ADDRESS_PRIVATE},
    {"169.254.0.0/16", ADDRESS_LINK_LOCAL},
    /* This is Azure's host agent, which every guest can reach. */
    {"168.63.129.16", ADDRESS_LINK_LOCAL},
    {"192.0.0.0/24", ADDRESS_RESERVED},
    {"192.88.99.0/24", ADDRESS_RESERVED},
    {"224.0.0.0/3", ADDRESS_RESERVED},
    {"0.0.0.0/0", ADDRESS_PUBLIC},

    {"::/127", ADDRESS_LOOPBACK},
    {"fc00::/7", ADDRESS_PRIVATE},
    {"fec0::/10", ADDRESS_PRIVATE},
    {"64:ff9b:1::/48", ADDRESS_PRIVATE},
    {"fe80::/10", ADDRESS_LINK_LOCAL},
    {"2001::/23", ADDRESS_RESERVED}, /* This range includes Teredo. */
    {"2000::/3", ADDRESS_PUBLIC},
};

/* A NAT64 or 6to4 address leads to the IPv4 address that it contains at the offset `at`. */
static const struct {
    const char *range;
    size_t at;
} translations[] = {{"64:ff9b::/96", 12}, {"2002::/16", 2}};

static struct address from_ipv4(const void *bytes)
{
    struct address address = {.bytes = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.bytes + IPV4_AT, bytes, 4);
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    uint8_t four[4];
    if (inet_pton(AF_INET, text, four) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = from_ipv4(four);
    return true;
}

bool address_from_socket(const struct sockaddr *socket, struct address *address)
{
    if (socket->sa_family == AF_INET)
        *address = from_ipv4(&((const struct sockaddr_in *)socket)->sin_addr);
    else if (socket->sa_family == AF_INET6)
        memcpy(address, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof *address);
    else
        return false;
    return true;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;
    struct address mapped = from_ipv4(address->bytes + IPV4_AT);
    bool four = address_equal(address, &mapped);
    inet_ntop(four ? AF_INET : AF_INET6, address->bytes + (four ? IPV4_AT : 0), out.text,
              sizeof out.text);
    return out;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool address_is_within(const struct address *address, const char *range)
{
    struct address_text first;
    struct address base;
    size_t size = strcspn(range, "/");
    snprintf(first.text, sizeof first.text, "%.*s", (int)size, range);
    if (size >= sizeof first.text || !address_parse(first.text, &base))
        return false;

    unsigned long bits = 128;
    if (range[size]) {
        char *end;
        unsigned long mapped = strchr(range, ':') ? 0 : 8 * IPV4_AT;
        bits = strtoul(range + size + 1, &end, 10);
        if (*end || end == range + size + 1 || bits > 128 - mapped)
            return false;
        bits += mapped;
    }
    for (size_t i = 0; i < bits; i++)
        if ((address->bytes[i / 8] ^ base.bytes[i / 8]) & (0x80 >> i % 8))
            return false;
    return true;
}

bool address_is_loopback(const struct address *address)
{
    return address_is_within(address, "127.0.0.0/8") || address_is_within(address, "::1");
}

enum address_scope address_scope(const struct address *address)
{
    struct address target = *address;
    for (size_t i = 0; i < COUNT_OF(translations); i++)
        if (address_is_within(address, translations[i].range))
            target = from_ipv4(address->bytes + translations[i].at);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (address_is_within(&target, ranges[i].range))
            return ranges[i].scope;
    return ADDRESS_RESERVED;
}

const char *address_scope_name(enum address_scope scope)
{
    static const char *const names[] = {"public", "loopback", "private", "link-local", "reserved"};
    return names[scope];
}
