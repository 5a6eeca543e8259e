#include "executor/init/host_table.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_NAMES = 16384, /* Only the pages that are used take memory. */
    FIRST_ADDRESS = INIT_NAME_NETWORK + 1,
};

struct init_host granted_hosts[INIT_MAX_HOSTS];
size_t granted_host_count;

static struct assigned_name names[MAX_NAMES];
static uint32_t name_count;

bool host_table_covers(const struct init_host *host, const char *name)
{
    if (!host->wildcard)
        return !host->has_address && strcmp(host->name, name) == 0;
    size_t domain = strlen(host->name);
    size_t whole = strlen(name);
    return whole > domain && name[whole - domain - 1] == '.' &&
           strcmp(name + whole - domain, host->name) == 0;
}

struct assigned_name *host_table_assign(const char *name, bool *is_new)
{
    *is_new = false;
    for (uint32_t i = 0; i < name_count; i++)
        if (strcmp(names[i].name, name) == 0)
            return &names[i];
    if (name_count == MAX_NAMES)
        return NULL;
    *is_new = true;
    struct assigned_name *added = &names[name_count];
    snprintf(added->name, sizeof added->name, "%s", name);
    added->address.s_addr = htonl(FIRST_ADDRESS + name_count++);
    return added;
}

static const char *name_at(const struct in6_addr *address)
{
    uint32_t index = ntohl(address->s6_addr32[3]) - FIRST_ADDRESS;
    return IN6_IS_ADDR_V4MAPPED(address) && index < name_count ? names[index].name : NULL;
}

bool host_table_is_assigned(const struct in6_addr *address)
{
    return name_at(address);
}

const char *host_table_find(const struct in6_addr *address, uint16_t port)
{
    for (const struct init_host *host = granted_hosts; host < granted_hosts + granted_host_count;
         host++)
        if (host->has_address && IN6_ARE_ADDR_EQUAL(&host->address, address) &&
            (host->port == port || !init_is_loopback(address)))
            return host->name;
    return name_at(address);
}
