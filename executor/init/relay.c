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

/* `stalled` and `ended` are of what comes from that side. */
struct link {
    int fd[2];
    bool stalled[2];
    bool ended[2];
};

static int listener = -1;
static struct link links[RELAY_MAX_LINKS];
static size_t link_count;

bool relay_open(uint16_t port)
{
    /* Any address, since gateways each have their own. There is only the loopback here. */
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
    *event++ = (struct pollfd){link_count < RELAY_MAX_LINKS ? listener : -1, .events = POLLIN};
    for (const struct link *link = links; link < links + link_count; link++) {
        for (int side = INNER; side <= OUTER; side++) {
            int wanted = (link->stalled[side] || link->ended[side] ? 0 : POLLIN) |
                         (link->stalled[!side] ? POLLOUT : 0);
            /* The code may reset a connection that we are not reading. */
            bool watched = wanted || (side == INNER && !link->ended[OUTER]);
            *event++ = (struct pollfd){watched ? link->fd[side] : -1, .events = (short)wanted};
        }
    }
    return (size_t)(event - events);
}

bool relay_is_sending(void)
{
    for (const struct link *link = links; link < links + link_count; link++)
        if (!link->ended[INNER])
            return true;
    return false;
}

/* Bytes are taken from one socket only once the other has them, so a link holds none itself. */
static void carry(struct link *link, int from)
{
    static char block[64 * 1024];
    ssize_t size = recv(link->fd[from], block, sizeof block, MSG_PEEK);
    link->stalled[from] = false;
    if (size < 0 && errno == EAGAIN)
        return;
    ssize_t sent = size > 0 ? send(link->fd[!from], block, (size_t)size, MSG_NOSIGNAL) : 0;
    if (sent > 0)
        recv(link->fd[from], block, (size_t)sent, 0);
    link->stalled[from] = sent < 0 && errno == EAGAIN;
    if (sent > 0 || link->stalled[from])
        return;
    link->ended[from] = true;
    shutdown(link->fd[!from], SHUT_WR);
    /* A code that has gone needs no more. One whose request was cut off still needs its answer. */
    bool inner_failed = from == INNER ? size < 0 : sent < 0;
    link->ended[!from] |= inner_failed;
}

static void admit(void)
{
    static const struct sockaddr_un egress = {AF_UNIX, INIT_EGRESS_PATH};
    int inner = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (inner < 0)
        return;
    int outer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(outer, (const struct sockaddr *)&egress, sizeof egress) == 0) {
        links[link_count++] = (struct link){.fd = {inner, outer}};
        return;
    }
    close(inner);
    close(outer);
}

void relay_serve(const struct pollfd *events)
{
    if (listener < 0)
        return;
    /* Last first, since the last takes the place of one that ends. */
    for (size_t i = link_count; i-- > 0;) {
        struct link *link = &links[i];
        const struct pollfd *own = events + 1 + 2 * i;
        for (int side = INNER; side <= OUTER; side++)
            if (!link->ended[side] && own[link->stalled[side] ? !side : side].revents)
                carry(link, side);
        bool reset = !own[INNER].events && own[INNER].revents;
        if (reset || (link->ended[INNER] && link->ended[OUTER])) {
            close(link->fd[INNER]);
            close(link->fd[OUTER]);
            *link = links[--link_count];
        }
    }
    if (events[0].revents)
        admit();
}
