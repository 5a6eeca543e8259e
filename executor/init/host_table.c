#include "executor/init/host_table.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_NAMES = 16384, /* Only the pages that are used take memory. */
};

struct init_host granted_hosts[INIT_MAX_HOSTS];
size_t granted_host_count;

static char names[MAX_NAMES][INIT_NAME_BYTES + 1];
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

bool host_table_assign(const char *name, struct in_addr *address, bool *is_new)
{
    uint32_t index = 0;
    while (index < name_count && strcmp(names[index], name) != 0)
        index++;
    if (index == MAX_NAMES)
        return false;
    *is_new = index == name_count;
    if (*is_new)
        snprintf(names[name_count++], sizeof *names, "%s", name);
    *address = init_name_address(index);
    return true;
}

static const char *assigned_name(const struct in6_addr *address)
{
    uint32_t index = ntohl(address->s6_addr32[3]) - ntohl(init_name_address(0).s_addr);
    return IN6_IS_ADDR_V4MAPPED(address) && index < name_count ? names[index] : NULL;
}

bool host_table_is_assigned(const struct in6_addr *address)
{
    return assigned_name(address);
}

const char *host_table_find(const struct in6_addr *address, uint16_t port)
{
    for (const struct init_host *host = granted_hosts; host < granted_hosts + granted_host_count;
         host++)
        if (host->has_address && IN6_ARE_ADDR_EQUAL(&host->address, address) &&
            (host->port == port || !init_is_loopback(address)))
            return host->name;
    return assigned_name(address);
}
