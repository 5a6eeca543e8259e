/* Takes the container's connections, a bounded number at a time, each on a thread. */
#pragma once

#include "net/egress/rules.h"

/* Returns only on failure. */
int server_run(const struct egress_rules *egress_rules, int listener, struct error *err);
