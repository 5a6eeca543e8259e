#include "executor/init/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/auto_cleanup.h"
#include "executor/init/listeners.h"

#define REQUEST_END " HTTP/1.1\r\n\r\n"

enum side {
    INNER,
    OUTER,
};

/* One relayed connection. Each array is indexed by side, and `stalled` and `ended` describe the
 * bytes that come from that side. */
struct relayed_connection {
    int fd[2];
    bool stalled[2];
    bool ended[2];
    bool awaits_reply; /* The relay has sent the proxy a request of its own. */
};

static struct relayed_connection connections[RELAY_MAX_CONNECTIONS];
static size_t connection_count;

size_t relay_watch(struct pollfd events[static RELAY_MAX_EVENTS])
{
    struct pollfd *event = events;
    *event++ = (struct pollfd){
        .fd = connection_count < RELAY_MAX_CONNECTIONS ? listeners_event() : -1, .events = POLLIN};
    for (const struct relayed_connection *connection = connections;
         connection < connections + connection_count; connection++) {
        for (int side = INNER; side <= OUTER; side++) {
            bool held = connection->stalled[side] || (side == INNER && connection->awaits_reply);
            int wanted = (held || connection->ended[side] ? 0 : POLLIN) |
                         (connection->stalled[!side] ? POLLOUT : 0);
            /* The inner socket is watched even when the relay is not reading it, because the code
             * may reset the connection. */
            bool watched = wanted || (side == INNER && !connection->ended[OUTER]);
            *event++ =
                (struct pollfd){.fd = watched ? connection->fd[side] : -1, .events = (short)wanted};
        }
    }
    return (size_t)(event - events);
}

bool relay_is_sending(void)
{
    for (const struct relayed_connection *connection = connections;
         connection < connections + connection_count; connection++)
        if (!connection->ended[INNER])
            return true;
    struct pollfd waiting = {.fd = listeners_event(), .events = POLLIN};
    return waiting.fd >= 0 && poll(&waiting, 1, 0) > 0;
}

/* Bytes are consumed from one socket only after the other socket has accepted them, so the relay
 * needs no buffer for each connection. */
static void forward(struct relayed_connection *connection, int from)
{
    static char block[64 * 1024];
    ssize_t size = recv(connection->fd[from], block, sizeof block, MSG_PEEK);
    connection->stalled[from] = false;
    if (size < 0 && errno == EAGAIN)
        return;
    ssize_t sent = size > 0 ? send(connection->fd[!from], block, (size_t)size, MSG_NOSIGNAL) : 0;
    if (sent > 0)
        recv(connection->fd[from], block, (size_t)sent, 0);
    connection->stalled[from] = sent < 0 && errno == EAGAIN;
    if (sent > 0 || connection->stalled[from])
        return;
    connection->ended[from] = true;
    shutdown(connection->fd[!from], SHUT_WR);
    /* If the code's socket failed, both directions end. If only the request was cut off, the code
     * still needs the answer. */
    bool inner_failed = from == INNER ? size < 0 : sent < 0;
    connection->ended[!from] |= inner_failed;
}

/* Consumes the proxy's reply to the relay's own request. The code believes itself connected
 * already, so it learns of a refusal from a reset. */
static void read_reply(struct relayed_connection *connection)
{
    static const char success[] = "HTTP/1.1 200 ";
    char head[64] = "";
    if (recv(connection->fd[OUTER], head, sizeof head - 1, MSG_PEEK) < 0 && errno == EAGAIN)
        return;
    /* The proxy writes the head in one piece. */
    const char *end = strstr(head, "\r\n\r\n");
    connection->awaits_reply = false;
    if (end && strncmp(head, success, strlen(success)) == 0) {
        recv(connection->fd[OUTER], head, (size_t)(end - head) + strlen("\r\n\r\n"), 0);
        return;
    }
    struct linger reset = {.l_onoff = 1};
    setsockopt(connection->fd[INNER], SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    connection->ended[INNER] = connection->ended[OUTER] = true;
}

/* Connects to the proxy and sends `request`, which may be empty. Returns the socket, or -1. */
static int connect_to_proxy(const char *request)
{
    static const struct sockaddr_un egress = {.sun_family = AF_UNIX, .sun_path = INIT_EGRESS_PATH};
    OWNED_FD proxy = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(proxy, (const struct sockaddr *)&egress, sizeof egress) < 0 ||
        (request[0] && send(proxy, request, strlen(request), MSG_NOSIGNAL) < 0))
        return -1;
    return fd_take(&proxy);
}

static void accept_connection(void)
{
    char request[sizeof "CONNECT :65535" REQUEST_END + INIT_NAME_BYTES] = "";
    struct destination destination;
    OWNED_FD inner = listeners_accept(&destination);
    if (inner < 0)
        return;
    int outer = listeners_connect_own_server(&destination);
    if (outer < 0 && destination.host)
        snprintf(request, sizeof request, "CONNECT %s:%u" REQUEST_END, destination.host,
                 destination.port);
    if (outer >= 0 || (outer = connect_to_proxy(request)) >= 0)
        connections[connection_count++] = (struct relayed_connection){
            .fd = {fd_take(&inner), outer}, .awaits_reply = request[0] != '\0'};
}

void relay_add_inbound(int *outer, uint16_t port)
{
    int inner = *outer >= 0 && connection_count < RELAY_MAX_CONNECTIONS &&
                        fcntl(*outer, F_SETFL, O_NONBLOCK) == 0
                    ? listeners_connect_port(port)
                    : -1;
    if (inner >= 0)
        connections[connection_count++] =
            (struct relayed_connection){.fd = {inner, fd_take(outer)}};
}

void relay_report_lookup(const char *name)
{
    char request[sizeof "LOOKUP " REQUEST_END + INIT_NAME_BYTES];
    if (listeners_event() < 0 || connection_count == RELAY_MAX_CONNECTIONS)
        return;
    snprintf(request, sizeof request, "LOOKUP %s" REQUEST_END, name);
    int outer = connect_to_proxy(request);
    if (outer >= 0)
        connections[connection_count++] =
            (struct relayed_connection){.fd = {-1, outer}, .awaits_reply = true};
}

void relay_serve(const struct pollfd *events)
{
    /* The loop runs backwards, because the last connection takes the place of a connection that
     * ends. */
    for (size_t i = connection_count; i-- > 0;) {
        struct relayed_connection *connection = &connections[i];
        const struct pollfd *own = events + 1 + 2 * i;
        if (connection->awaits_reply && own[OUTER].revents)
            read_reply(connection);
        for (int side = INNER; side <= OUTER && !connection->awaits_reply; side++)
            if (!connection->ended[side] && own[connection->stalled[side] ? !side : side].revents)
                forward(connection, side);
        bool reset = !own[INNER].events && own[INNER].revents;
        if (reset || (connection->ended[INNER] && connection->ended[OUTER])) {
            fd_close(&connection->fd[INNER]);
            fd_close(&connection->fd[OUTER]);
            *connection = connections[--connection_count];
        }
    }
    if (events[0].revents)
        accept_connection();
}
