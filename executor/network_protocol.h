/* Defines the constants and types that let code in a container connect to a "granted" host, one
 * that the run is allowed, without knowing of the proxy through which all traffic must pass. They
 * are shared by the container's init (PID 1) and the supervisor, which is the Outseal process that
 * watches the container from outside.
 *
 * The init answers DNS queries, and gives each granted name an address of its own on the loopback.
 * It accepts the connections to those addresses, and asks the proxy for a tunnel for each. The
 * proxy alone decides what is allowed, so nothing that is described here needs to be trusted.
 *
 * Addresses are IPv6 addresses throughout, and an IPv4 address is held in its mapped form. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    INIT_MAX_HOSTS = 256,
    INIT_NAME_BYTES = 253,
    INIT_UNRESOLVED_BYTES = 512,
    INIT_NAME_NETWORK = 127 << 24 | 129 << 16, /* The names' addresses are in this /16. */
    /* The kernel does not redirect a connection whose socket has this SO_PRIORITY. No value of
     * IP_TOS implies this priority. */
    INIT_UNREDIRECTED_PRIORITY = 5,
};

/* One granted host and port. */
struct init_host {
    char name[INIT_NAME_BYTES + 1]; /* in lower case; an IPv6 address is in brackets */
    bool wildcard;                  /* The grant is of every name beneath `name`. */
    bool has_address;               /* Code connects to `address` without a DNS query. */
    uint16_t port;
    struct in6_addr address;
};

static inline struct in6_addr init_map_address(struct in_addr address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address.s_addr}};
}

static inline bool init_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr[12] == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(address);
}
