/* Starts and polls the two network services of the container's init (PID 1): a DNS server, and a
 * relay that passes the code's connections to the proxy outside the container. Together they let
 * ordinary programs reach the hosts that a run is allowed, although the container has no network of
 * its own. executor/network_protocol.h explains how. */
#pragma once

#include "executor/init/protocol.h"
#include "executor/init/relay.h"

enum {
    NETWORK_MAX_EVENTS = 1 + RELAY_MAX_EVENTS,
};

/* Receives the granted hosts and starts listening, or fails with errno set. This must come before
 * the seccomp filter is loaded. */
bool network_open(const struct init_spec *spec);
/* Fills in the events to poll for, and returns their number. */
size_t network_watch(struct pollfd events[static NETWORK_MAX_EVENTS]);
/* Handles those events after the poll. */
void network_serve(const struct pollfd *events);
