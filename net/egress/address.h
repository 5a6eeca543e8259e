/* Parses, formats and compares IP addresses, and classifies them as public, loopback, private,
 * link-local or reserved, so that code in a container can be kept from the host's own networks. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

/* An IPv4 address is held in its IPv6-mapped form, so that both spellings compare equal. */
struct address {
    uint8_t bytes[16];
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

/* Accepts only four decimal numbers, or an IPv6 address without brackets or a zone. */
bool address_parse(const char *text, struct address *address);
bool address_from_socket(const struct sockaddr *socket, struct address *address);
struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* `range` is an address, optionally followed by /BITS. */
bool address_is_within(const struct address *address, const char *range);

/* Returns whether the address is in 127/8 or is ::1. The scope ADDRESS_LOOPBACK is wider, because
 * it is used for refusing. It includes addresses whose packets do leave this host, such as the
 * NAT64 form of 127.0.0.1. */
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
