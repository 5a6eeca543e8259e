/* IP addresses, and which of them lead somewhere that only this host can reach. Pure functions. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

/* An IPv4 address is held as IPv6 maps it, so that the two spellings are one value. */
struct address {
    uint8_t bytes[16];
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

/* Takes four decimal numbers, or IPv6 without brackets or a zone, and no other spelling. */
bool address_parse(const char *text, struct address *address);
bool address_from_socket(const struct sockaddr *socket, struct address *address);
struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* `range` is an address, or one with /BITS after it. */
bool address_is_within(const struct address *address, const char *range);

/* Whether it is in 127/8 or is ::1. The scope ADDRESS_LOOPBACK is wider, since it is for refusing:
 * it includes addresses, such as NAT64's for 127.0.0.1, whose packets do leave this host. */
bool address_is_loopback(const struct address *address);

enum address_scope {
    ADDRESS_PUBLIC,
    ADDRESS_LOOPBACK,
    ADDRESS_PRIVATE,
    ADDRESS_LINK_LOCAL,
    ADDRESS_RESERVED,
};

enum address_scope address_scope(const struct address *address);
const char *address_scope_name(enum address_scope scope);
