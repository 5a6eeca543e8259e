/* Parses a host and port into one canonical form, and decides whether a grant covers them. A grant
 * is a host that a run is allowed to reach, such as "pypi.org" or "*.example.com:8443". Anything
 * that a resolver might take for an address, such as 0x7f.1, 2130706433 or 127.1, is refused as a
 * name. */
#pragma once

#include "base/buffer.h"
#include "net/egress/address.h"

enum {
    HOST_NAME_BYTES = 253,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

struct host {
    char name[HOST_NAME_BYTES + 1]; /* The name is in lower case, with no last dot or brackets. */
    uint16_t port;
    bool wildcard; /* The host stands for every subdomain of `name`. */
    bool literal;  /* `name` is an IP address, which `address` holds. */
    struct address address;
};

struct host_text {
    char text[HOST_NAME_BYTES + sizeof "*.[]:65535"];
};

/* Parses HOST[:PORT]. `port` is the default, and if it is 0 the text must have a port. */
int host_parse(const char *text, uint16_t port, struct host *host, struct error *err);
/* Parses a grant, which may begin with "*." and whose default port is 443. */
int host_parse_grant(const char *text, struct host *host, struct error *err);
struct host host_of_address(const struct address *address, uint16_t port);

struct host_text host_format(const struct host *host); /* This always includes the port. */
/* Formats the host as in a URL, and leaves out the port if it equals `usual`. */
struct host_text host_format_short(const struct host *host, uint16_t usual);

bool host_equal(const struct host *a, const struct host *b);
/* Returns whether every host that `asked` stands for is within `granted`. */
bool host_covers(const struct host *granted, const struct host *asked);
/* Returns whether any struct host in the array `granted` covers `asked`. */
bool hosts_cover(const struct buffer *granted, const struct host *asked);
/* Returns whether a connection stays on this machine, whatever DNS and /etc/hosts say. The only
 * such name is "localhost", which libcurl takes for the loopback without looking it up. */
bool host_is_loopback(const struct host *host);
/* Returns whether the host is an IP address that is not public. */
bool host_is_private_address(const struct host *host);
