#include "executor/init/listeners.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/auto_cleanup.h"
#include "executor/init/host_table.h"
#include "executor/init/network_requests.h"

enum {
    MAX_LISTENERS = 4096,
    ORIGINAL_DESTINATION = 80, /* This is SO_ORIGINAL_DST, and IP6T_SO_ORIGINAL_DST. */
    REFUSAL_TIMEOUT_MS = 100,  /* The loopback refuses a connection in microseconds. */
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static int listeners = -1; /* an epoll descriptor */
static size_t listener_count;
static uint16_t proxy_port;
static bool open_everywhere[UINT16_MAX + 1]; /* by port */
static bool redirected;

static union socket_address to_socket_address(const struct in6_addr *address, uint16_t port)
{
    union socket_address out = {
        .six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address}};
    if (IN6_IS_ADDR_V4MAPPED(address))
        out.four = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {address->s6_addr32[3]}};
    return out;
}

static socklen_t size_of(const union socket_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->four : sizeof address->six;
}

static int open_socket(const union socket_address *address)
{
    int made = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return made;
}

/* Takes ownership of the socket if it succeeds. */
static bool add_listener(int *bound)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = *bound};
    if (listener_count == MAX_LISTENERS || listen(*bound, SOMAXCONN) < 0 ||
        epoll_ctl(listeners, EPOLL_CTL_ADD, *bound, &event) < 0)
        return false;
    fd_take(bound);
    listener_count++;
    return true;
}

static bool listen_on(struct in6_addr address, uint16_t port)
{
    union socket_address own = to_socket_address(&address, port);
    OWNED_FD listener = open_socket(&own);
    return bind(listener, &own.any, size_of(&own)) == 0 && add_listener(&listener);
}

/* The supervisor helps only before the command starts. So a port that the init cannot bind by
 * itself is opened now, on every address. The code could not have used that port either. */
static void open_if_privileged(uint16_t port)
{
    union socket_address own = {.four = {.sin_family = AF_INET, .sin_port = htons(port)}};
    OWNED_FD listener = open_socket(&own);
    if (!open_everywhere[port] && bind(listener, &own.any, size_of(&own)) < 0 && errno == EACCES)
        open_everywhere[port] = network_request_bind(listener, port) && add_listener(&listener);
}

bool listeners_open(const struct init_spec *spec)
{
    proxy_port = (uint16_t)spec->relay_port;
    listeners = epoll_create1(EPOLL_CLOEXEC);
    /* The proxy's port is open on every address, because each gateway has its own. */
    if (listeners < 0 || !listen_on(init_map_address((struct in_addr){0}), proxy_port))
        return false;
    open_everywhere[proxy_port] = true;
    bool may_ask = !spec->gvisor_user; /* gVisor lets no descriptor out. */
    redirected = granted_host_count > 0 && may_ask && network_request_redirect();

    /* An address on which the init cannot listen is still reached through the proxy's port, so no
     * failure here stops the run. */
    for (const struct init_host *host = granted_hosts; host < granted_hosts + granted_host_count;
         host++) {
        if (!redirected && may_ask)
            open_if_privileged(host->port);
        if (!redirected && host->has_address)
            listen_on(host->address, host->port);
        if (redirected && host->has_address && !IN6_IS_ADDR_V4MAPPED(&host->address))
            listen_on(in6addr_loopback, proxy_port);
    }
    return true;
}

/* Returns whether one of the first `count` hosts grants this name and port. */
static bool is_granted_among(size_t count, const char *name, uint16_t port)
{
    for (size_t i = 0; i < count; i++)
        if (granted_hosts[i].port == port && host_table_covers(&granted_hosts[i], name))
            return true;
    return false;
}

bool listeners_add_name(const char *name, struct in_addr address)
{
    for (size_t i = 0; !redirected && i < granted_host_count; i++) {
        uint16_t port = granted_hosts[i].port;
        if (host_table_covers(&granted_hosts[i], name) && !open_everywhere[port] &&
            !is_granted_among(i, name, port) && !listen_on(init_map_address(address), port))
            return false;
    }
    return true;
}

int listeners_event(void)
{
    return listeners;
}

static bool find_destination(int connection, struct destination *destination)
{
    union socket_address to = {0};
    socklen_t size = sizeof to;
    if (getsockname(connection, &to.any, &size) < 0)
        return false;
    bool four = to.any.sa_family == AF_INET;
    if (redirected)
        getsockopt(connection, four ? SOL_IP : SOL_IPV6, ORIGINAL_DESTINATION, &to, &size);
    destination->address = four ? init_map_address(to.four.sin_addr) : to.six.sin6_addr;
    destination->port = ntohs(four ? to.four.sin_port : to.six.sin6_port);
    destination->host = host_table_find(&destination->address, destination->port);
    return destination->host || destination->port == proxy_port;
}

int listeners_accept(struct destination *destination)
{
    struct epoll_event event;
    if (epoll_wait(listeners, &event, 1, 0) != 1)
        return -1;
    OWNED_FD connection = accept4(event.data.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return connection >= 0 && find_destination(connection, destination) ? fd_take(&connection) : -1;
}

static int connect_unredirected(struct in6_addr address, uint16_t port)
{
    union socket_address to = to_socket_address(&address, port);
    OWNED_FD server = open_socket(&to);
    int priority = INIT_UNREDIRECTED_PRIORITY;
    if ((redirected &&
         setsockopt(server, SOL_SOCKET, SO_PRIORITY, &priority, sizeof priority) < 0) ||
        (connect(server, &to.any, size_of(&to)) < 0 && errno != EINPROGRESS))
        return -1;
    struct pollfd event = {.fd = server, .events = POLLOUT};
    poll(&event, 1, REFUSAL_TIMEOUT_MS);
    return event.revents & POLLERR ? -1 : fd_take(&server);
}

int listeners_connect_own_server(const struct destination *destination)
{
    if (!redirected || !destination->host || !init_is_loopback(&destination->address) ||
        host_table_is_assigned(&destination->address))
        return -1;
    return connect_unredirected(destination->address, destination->port);
}

int listeners_connect_port(uint16_t port)
{
    /* The init's own listeners lead out of the container, which a published port must not. */
    struct in6_addr loopback = init_map_address((struct in_addr){htonl(INADDR_LOOPBACK)});
    if (open_everywhere[port] || (!redirected && (host_table_find(&loopback, port) ||
                                                  host_table_find(&in6addr_loopback, port))))
        return -1;
    int server = connect_unredirected(loopback, port);
    return server >= 0 ? server : connect_unredirected(in6addr_loopback, port);
}
