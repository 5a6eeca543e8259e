/* A host and a port, in the one spelling by which grants are compared. Pure functions.
 *
 * Whatever a resolver might take for an address (0x7f.1, 2130706433, 127.1) is no name here. */
#pragma once

#include "base/buffer.h"
#include "net/egress/address.h"

enum {
    HOST_NAME_BYTES = 253,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

struct host {
    char name[HOST_NAME_BYTES + 1]; /* in lower case, with no last dot and no brackets */
    uint16_t port;
    bool wildcard; /* it stands for every name that ends in a dot and `name` */
    bool literal;  /* `name` spells `address` */
    struct address address;
};

struct host_text {
    char text[HOST_NAME_BYTES + sizeof "*.[]:65535"];
};

/* Reads HOST[:PORT]. With a `port` of 0, the text must give one. */
int host_parse(const char *text, uint16_t port, struct host *host, struct error *err);
/* The same for a grant, which may begin with "*.", and has port 443 if it gives none. */
int host_parse_grant(const char *text, struct host *host, struct error *err);
struct host host_of_address(const struct address *address, uint16_t port);

struct host_text host_format(const struct host *host); /* with its port */
/* As in a URL, with the port unless that is `usual`. */
struct host_text host_format_short(const struct host *host, uint16_t usual);

bool host_equal(const struct host *a, const struct host *b);
/* Whether all that `asked` stands for is within `granted`. */
bool host_covers(const struct host *granted, const struct host *asked);
bool hosts_cover(const struct buffer *granted, const struct host *asked); /* any of an array */
/* Whether a connection to it stays on this host, whatever DNS and /etc/hosts say. The only such
 * name is "localhost", which libcurl takes for the loopback without looking it up. */
bool host_is_loopback(const struct host *host);
bool host_is_inward(const struct host *host); /* a literal address that is not public */
