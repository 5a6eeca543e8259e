/* Accepts the container's connections to the proxy, and serves each on a thread of its own. The
 * number of connections at one time is bounded. */
#pragma once

#include "net/egress/rules.h"

/* Returns only on failure. */
int server_accept_loop(const struct egress_rules *egress_rules, int listener, struct error *err);
