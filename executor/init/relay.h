/* Carries connections from a port on the container's loopback to the egress socket, which leads
 * out of it. The relay judges nothing, and the code gains nothing by going round it. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RELAY_MAX_LINKS = 400, /* more than are served at once, and within 1,024 descriptors */
    RELAY_MAX_EVENTS = 1 + 2 * RELAY_MAX_LINKS,
};

/* Fails with errno set. Without it, the others do nothing. */
bool relay_open(uint16_t port);
/* Fills in what to poll for, and returns how many. */
size_t relay_watch(struct pollfd events[static RELAY_MAX_EVENTS]);
/* Whether a connection may still hold bytes that the code wrote. */
bool relay_is_sending(void);
/* Takes those events back, after the poll. It never blocks. */
void relay_serve(const struct pollfd *events);
