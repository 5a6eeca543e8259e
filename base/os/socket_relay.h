/* Listens on a TCP port of this host's loopback, and copies bytes in both directions between two
 * sockets. Together these forward a port. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Returns a non-blocking listener on 127.0.0.1, or -1. A `port` of 0 is replaced by a free one. */
int socket_relay_listen(uint16_t *port, struct error *err);

/* One side of a relay. */
struct relay_end {
    int fd;
    /* TLS and HTTP proxies cannot close one direction alone. So on a framed side each piece of data
     * follows its size, in two bytes with the high byte first, and a size of 0 ends the data. */
    bool is_framed;
    /* If this is set, it takes the place of send and recv on `fd`, and never waits. */
    ssize_t (*transfer)(void *context, bool sends, void *data, size_t size);
    void *context;
};

/* Copies until both directions have ended, or until either of `stop_fds`, which may be -1, turns
 * readable. */
void socket_relay_run(const struct relay_end *a, const struct relay_end *b,
                      const int stop_fds[static 2]);
