#include "executor/init/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "executor/init/protocol.h"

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
};

static int listener = -1;
static struct relayed_connection connections[RELAY_MAX_CONNECTIONS];
static size_t connection_count;

bool relay_open(uint16_t port)
{
    /* The relay listens on every address, because each gateway has its own. The container has only
     * a loopback interface. */
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
           setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
           listen(listener, SOMAXCONN) == 0;
}

size_t relay_watch(struct pollfd events[static RELAY_MAX_EVENTS])
{
    if (listener < 0)
        return 0;
    struct pollfd *event = events;
    *event++ = (struct pollfd){.fd = connection_count < RELAY_MAX_CONNECTIONS ? listener : -1,
                               .events = POLLIN};
    for (const struct relayed_connection *connection = connections;
         connection < connections + connection_count; connection++) {
        for (int side = INNER; side <= OUTER; side++) {
            int wanted = (connection->stalled[side] || connection->ended[side] ? 0 : POLLIN) |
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
    return false;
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

static void accept_connection(void)
{
    static const struct sockaddr_un egress = {.sun_family = AF_UNIX, .sun_path = INIT_EGRESS_PATH};
    int inner = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (inner < 0)
        return;
    int outer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(outer, (const struct sockaddr *)&egress, sizeof egress) == 0) {
        connections[connection_count++] = (struct relayed_connection){.fd = {inner, outer}};
        return;
    }
    close(inner);
    close(outer);
}

void relay_serve(const struct pollfd *events)
{
    if (listener < 0)
        return;
    /* The loop runs backwards, because the last connection takes the place of a connection that
     * ends. */
    for (size_t i = connection_count; i-- > 0;) {
        struct relayed_connection *connection = &connections[i];
        const struct pollfd *own = events + 1 + 2 * i;
        for (int side = INNER; side <= OUTER; side++)
            if (!connection->ended[side] && own[connection->stalled[side] ? !side : side].revents)
                forward(connection, side);
        bool reset = !own[INNER].events && own[INNER].revents;
        if (reset || (connection->ended[INNER] && connection->ended[OUTER])) {
            close(connection->fd[INNER]);
            close(connection->fd[OUTER]);
            *connection = connections[--connection_count];
        }
    }
    if (events[0].revents)
        accept_connection();
}
