#include "executor/init/network.h"

#include "executor/init/host_table.h"
#include "executor/init/listeners.h"
#include "executor/init/resolver.h"

static int resolver = -1;

static bool receive_hosts(void)
{
    ssize_t size = recv(INIT_FD_CONTROL, granted_hosts, sizeof granted_hosts, 0);
    granted_host_count = size > 0 ? (size_t)size / sizeof *granted_hosts : 0;
    return size > 0;
}

bool network_open(const struct init_spec *spec)
{
    if (spec->has_hosts && !receive_hosts())
        return false;
    resolver = resolver_open(spec);
    return !spec->relay_port || listeners_open(spec);
}

size_t network_watch(struct pollfd events[static NETWORK_MAX_EVENTS])
{
    events[0] = (struct pollfd){.fd = resolver, .events = POLLIN};
    return 1 + relay_watch(events + 1);
}

void network_serve(const struct pollfd *events)
{
    /* The relay goes first, because the resolver may add a connection that has no events yet. */
    relay_serve(events + 1);
    if (events[0].revents)
        resolver_serve(resolver);
}
