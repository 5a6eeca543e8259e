/* Holds the init's list of granted hosts, and the loopback address that it has given to each name.
 * A name keeps its address for as long as the container lasts. */
#pragma once

#include <stddef.h>

#include "executor/network_protocol.h"

extern struct init_host granted_hosts[INIT_MAX_HOSTS];
extern size_t granted_host_count;

bool host_table_covers(const struct init_host *host, const char *name);
/* Finds the name's address, or gives it a new one and sets `is_new`. Returns false if the table is
 * full. */
bool host_table_assign(const char *name, struct in_addr *address, bool *is_new);
/* Returns the host that code means when it connects to this address and port, or NULL. The port
 * need not be granted, except on an address that the code's own servers share. */
const char *host_table_find(const struct in6_addr *address, uint16_t port);
bool host_table_is_assigned(const struct in6_addr *address);
