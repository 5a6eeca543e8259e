/* Accepts, in the container's init (PID 1), the code's connections to the port of the network proxy
 * and to "granted" hosts, which are those that the run may connect to. It reports the destination
 * of each connection, so that relay.h can pass the connection to the proxy outside.
 *
 * Where the kernel supports it, every connection to a granted host is redirected to the proxy's
 * port. The init then sees connections to any port of such a host, and the code's own servers can
 * still listen on every port. Without that support, the init waits until the code has looked up a
 * host's name, and then listens on the granted ports of the loopback address that it gave to the
 * name. */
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
/* Returns a connection to the code's server on this port of 127.0.0.1 or ::1, or -1. */
int listeners_connect_port(uint16_t port);
