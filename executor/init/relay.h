/* Relays the code's TCP connections, in the container's init (PID 1), to the egress socket. That
 * Unix socket is the only way out of the container, and leads to the proxy that decides what is
 * allowed. For a connection that was made straight to a host, the relay first asks the proxy for a
 * tunnel. The relay enforces no rule, so the code gains nothing by bypassing it.
 *
 * The relay also carries the connections that come from outside to a session's published ports. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* This is more than the proxy serves at once, and within 1,024 descriptors. */
    RELAY_MAX_CONNECTIONS = 400,
    RELAY_MAX_EVENTS = 1 + 2 * RELAY_MAX_CONNECTIONS,
};

/* Fills in the events to poll for, and returns their number. */
size_t relay_watch(struct pollfd events[static RELAY_MAX_EVENTS]);
/* Handles the events from relay_watch after the poll. */
void relay_serve(const struct pollfd *events);
/* Returns whether a connection may still hold bytes that the code wrote. */
bool relay_is_sending(void);
/* Tells the proxy, if there is one, to log that the code looked up a name that is not granted. */
void relay_report_lookup(const char *name);
/* Relays a socket from outside to the code's server on `port`. Takes ownership of the socket,
 * unless no server listens there. */
void relay_add_inbound(int *outer, uint16_t port);
