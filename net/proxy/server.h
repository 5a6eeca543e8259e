/* Runs the network proxy's main loop. It accepts the container's connections, serves each on a
 * thread of its own, and passes each request to tunnel.h, forward.h or decrypted.h. It also logs
 * the names that the container was refused by DNS. The number of connections at one time is
 * bounded. */
#pragma once

#include "net/egress/rules.h"

/* Returns only on failure. */
int server_accept_loop(const struct egress_rules *egress_rules, int listener, struct error *err);
