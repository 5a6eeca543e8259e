/* Relays connections from a port on the container's loopback to the egress socket, which leads to
 * the proxy outside. The relay enforces no rule, so the code gains nothing by bypassing it. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RELAY_MAX_CONNECTIONS =
        400, /* more than the proxy serves at once, and within 1,024 descriptors */
    RELAY_MAX_EVENTS = 1 + 2 * RELAY_MAX_CONNECTIONS,
};

/* Starts listening, or fails with errno set. Until then, the other functions do nothing. */
bool relay_open(uint16_t port);
/* Fills in the events to poll for, and returns their number. */
size_t relay_watch(struct pollfd events[static RELAY_MAX_EVENTS]);
/* Returns whether a connection may still hold bytes that the code wrote. */
bool relay_is_sending(void);
/* Handles the events from relay_watch after the poll. This function never blocks. */
void relay_serve(const struct pollfd *events);
