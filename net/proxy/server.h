/* Takes the container's connections, a bounded number at a time, each on a thread. */
#pragma once

#include "net/charter.h"

/* Returns only on failure. */
int server_run(const struct charter *charter, int listener, struct error *err);
