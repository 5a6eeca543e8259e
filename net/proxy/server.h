/* Runs the network proxy's main loop. It accepts the container's connections, serves each on a
 * thread of its own, and passes each request to tunnel.h, forward.h or lookup.h. The number of
 * connections at one time is bounded. */
#pragma once

#include "net/egress/rules.h"

/* Returns only on failure. */
int server_accept_loop(const struct egress_rules *egress_rules, int listener, struct error *err);
