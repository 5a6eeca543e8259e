#include "executor/init/network_requests.h"

#include <linux/netlink.h>
#include <unistd.h>

#include "base/auto_cleanup.h"
#include "executor/init/protocol.h"

/* The answer comes on a socket of its own, because the command may already be waiting on the
 * control socket. */
static bool ask(enum init_report_type type, uint32_t code, int socket, int netfilter)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    OWNED_FD answer = ends[0];
    int fds[INIT_ASK_FDS] = {
        [INIT_ASK_ANSWER] = ends[1], [INIT_ASK_SOCKET] = socket, [INIT_ASK_NETFILTER] = netfilter};
    struct init_report report = {.type = type, .code = code};
    init_send(INIT_FD_CONTROL, &report, sizeof report, fds,
              netfilter < 0 ? INIT_ASK_NETFILTER : INIT_ASK_FDS);
    close(ends[1]);
    char done;
    return read(answer, &done, 1) == 1;
}

bool network_request_bind(int socket, uint16_t port)
{
    return ask(INIT_ASK_BIND, port, socket, -1);
}

bool network_request_redirect(void)
{
    OWNED_FD routing = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    OWNED_FD netfilter = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    return routing >= 0 && ask(INIT_ASK_REDIRECT, 0, routing, netfilter);
}
