/* Makes the changes to a container's network that need a capability, when the container's init (PID
 * 1) asks for them. It binds the DNS port, adds the addresses of allowed hosts to the loopback, and
 * redirects connections for those hosts to the init.
 *
 * A socket belongs to the network namespace in which it was made, but the kernel checks the
 * capabilities of the process that uses it. The init therefore sends its sockets, and this process
 * uses them without entering the container. This process has those capabilities if it is root, or
 * if its user owns the container's user namespace. */
#pragma once

#include "executor/engine.h"

/* Binds an IPv4 socket to a port, on every address. */
bool network_setup_bind(int socket, uint16_t port);
/* Gives the container's loopback the granted addresses, through a NETLINK_ROUTE socket. */
void network_setup_add_addresses(int socket, const struct container_spec *spec);
/* Makes the kernel redirect connections to granted hosts to the egress port, through a
 * NETLINK_NETFILTER socket. This fails, and changes nothing, on a kernel without nftables. */
bool network_setup_redirect(int socket, const struct container_spec *spec);
