/* Holds, in the container's init (PID 1), the list of "granted" hosts, which are those that the run
 * may connect to. It gives each granted name that the code looks up a loopback address of its own,
 * and later tells from a connection's address which host the code meant. A name keeps its address
 * for as long as the container lasts. */
#pragma once

#include <stddef.h>

#include "executor/network_protocol.h"

extern struct init_host granted_hosts[INIT_MAX_HOSTS];
extern size_t granted_host_count;

struct assigned_name {
    char name[INIT_NAME_BYTES + 1];
    struct in_addr address;
    bool listening; /* The connections to the address reach the init. */
};

bool host_table_covers(const struct init_host *host, const char *name);
/* Finds a name, or gives it an address and sets `is_new`. Returns NULL if the table is full. */
struct assigned_name *host_table_assign(const char *name, bool *is_new);
/* Returns the host that code means when it connects to this address and port, or NULL. The port
 * need not be granted, except on an address that the code's own servers share. */
const char *host_table_find(const struct in6_addr *address, uint16_t port);
bool host_table_is_assigned(const struct in6_addr *address);
