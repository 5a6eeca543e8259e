/* Accepts the code's connections to the proxy's port and to granted hosts, and says where each
 * connection was headed.
 *
 * Where it can, the kernel redirects every connection to a granted host to the proxy's port. Any
 * port of such a host is then noticed, and the code's own servers can still use every port.
 * Elsewhere, the init listens on a name's address and granted ports once the code has looked the
 * name up. */
#pragma once

#include "executor/init/protocol.h"

struct destination {
    struct in6_addr address;
    uint16_t port;
    const char *host; /* the granted host that the address stands for, or NULL */
};

/* Starts listening, or fails with errno set. */
bool listeners_open(const struct init_spec *spec);
/* Prepares for connections to a name that has just been given this address. Returns false if
 * they would not all reach the init, as when one of the code's own servers has the port. */
bool listeners_add_name(const char *name, struct in_addr address);
/* Returns a descriptor that is readable while a connection is waiting, or -1 before
 * listeners_open. */
int listeners_event(void);
/* Returns a waiting connection, or -1. If it has no `host`, it is meant for the proxy itself. */
int listeners_accept(struct destination *destination);
/* A granted loopback address is also an address of the code's own servers, which take precedence.
 * Returns a connection to such a server, or -1 if there is none. */
int listeners_connect_own_server(const struct destination *destination);
