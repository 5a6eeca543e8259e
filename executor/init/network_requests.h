/* Lets the container's init (PID 1) request the two changes to the container's network that need a
 * capability, which the init lacks: binding the DNS port, and redirecting connections for allowed
 * hosts to the init. The requests go to the supervisor, the Outseal process that watches the
 * container from outside (see executor/supervise/network_setup.h). The supervisor answers only
 * until the init has reported that it is ready. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Binds an IPv4 socket to a port below 1024, on every address. */
bool network_request_bind(int socket, uint16_t port);
/* Gives the loopback the granted addresses. Returns whether the kernel now also redirects the
 * connections to granted hosts to the relay's port. */
bool network_request_redirect(void);
