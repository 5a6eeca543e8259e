#include "base/os/socket_relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "base/auto_cleanup.h"

int socket_relay_listen(uint16_t *port, struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OWNED_FD listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0) {
        error_record_errno(err, errno, "cannot listen on 127.0.0.1:%u", *port);
        return error_advise(err,
                            "choose another port of this host, or give none to get a free one");
    }
    *port = ntohs(address.sin_port);
    return fd_take(&listener);
}

enum {
    HEADER_BYTES = 2,
    PIECE_BYTES = 32 * 1024,
};

enum step {
    STEP_WAITS,
    STEP_MOVED,
    STEP_BROKE, /* The relay cannot go on in either direction. */
};

/* The bytes that have been read from one side and not yet written to the other. */
struct direction {
    const struct relay_end *from;
    const struct relay_end *to;
    bool source_ended;
    size_t header_size; /* how much of the next frame's header has been read */
    size_t frame_left;
    uint8_t header[HEADER_BYTES];
    size_t start;
    size_t end;
    uint8_t bytes[HEADER_BYTES + PIECE_BYTES];
};

static ssize_t transfer(const struct relay_end *side, bool sends, void *data, size_t size)
{
    if (side->transfer)
        return side->transfer(side->context, sends, data, size);
    return sends ? send(side->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                 : recv(side->fd, data, size, MSG_DONTWAIT);
}

static bool must_wait(ssize_t size)
{
    return size < 0 && (errno == EAGAIN || errno == EINTR);
}

/* Queues `size` bytes that were read, or the end of the data if `size` is 0. */
static enum step queue(struct direction *direction, size_t size)
{
    direction->bytes[0] = (uint8_t)(size >> 8);
    direction->bytes[1] = (uint8_t)size;
    direction->start = direction->to->is_framed ? 0 : HEADER_BYTES;
    direction->end = HEADER_BYTES + size;
    direction->source_ended = size == 0;
    if (size == 0 && !direction->to->is_framed)
        shutdown(direction->to->fd, SHUT_WR);
    return STEP_MOVED;
}

static enum step read_header(struct direction *direction)
{
    ssize_t size = transfer(direction->from, false, direction->header + direction->header_size,
                            HEADER_BYTES - direction->header_size);
    if (size <= 0)
        return must_wait(size) ? STEP_WAITS : STEP_BROKE;
    direction->header_size = (direction->header_size + (size_t)size) % HEADER_BYTES;
    if (direction->header_size > 0)
        return STEP_MOVED;
    direction->frame_left = (size_t)direction->header[0] << 8 | direction->header[1];
    return direction->frame_left > 0 ? STEP_MOVED : queue(direction, 0);
}

static enum step read_piece(struct direction *direction)
{
    bool is_framed = direction->from->is_framed;
    if (is_framed && direction->frame_left == 0)
        return read_header(direction);
    size_t room =
        is_framed && direction->frame_left < PIECE_BYTES ? direction->frame_left : PIECE_BYTES;
    ssize_t size = transfer(direction->from, false, direction->bytes + HEADER_BYTES, room);
    if (must_wait(size))
        return STEP_WAITS;
    if (size <= 0)
        return is_framed ? STEP_BROKE : queue(direction, 0);
    direction->frame_left -= is_framed ? (size_t)size : 0;
    return queue(direction, (size_t)size);
}

static enum step advance(struct direction *direction)
{
    if (direction->start == direction->end)
        return direction->source_ended ? STEP_WAITS : read_piece(direction);
    ssize_t size = transfer(direction->to, true, direction->bytes + direction->start,
                            direction->end - direction->start);
    if (must_wait(size))
        return STEP_WAITS;
    /* A side that takes no more may still have an answer to give. */
    direction->start = size > 0 ? direction->start + (size_t)size : direction->end;
    direction->source_ended |= size <= 0;
    return STEP_MOVED;
}

static bool is_done(const struct direction *direction)
{
    return direction->source_ended && direction->start == direction->end;
}

void socket_relay_run(const struct relay_end *a, const struct relay_end *b,
                      const int stop_fds[static 2])
{
    struct direction directions[] = {{.from = a, .to = b}, {.from = b, .to = a}};
    /* A TLS library may hold bytes that no poll shows, so the relay waits only after a round in
     * which nothing moved. */
    for (bool moved = true; !is_done(&directions[0]) || !is_done(&directions[1]);) {
        struct pollfd events[4];
        for (size_t i = 0; i < 2; i++) {
            const struct direction *direction = &directions[i];
            events[i] = direction->start < direction->end
                            ? (struct pollfd){.fd = direction->to->fd, .events = POLLOUT}
                            : (struct pollfd){.fd = direction->from->fd,
                                              .events = is_done(direction) ? 0 : POLLIN};
            events[2 + i] = (struct pollfd){.fd = stop_fds[i], .events = POLLIN};
        }
        if (poll(events, COUNT_OF(events), moved ? 0 : -1) < 0 && errno != EINTR)
            return;
        moved = false;
        for (size_t i = 0; i < 2; i++) {
            /* A side whose data has ended is still watched, because it may close altogether. */
            bool has_closed = is_done(&directions[i]) && events[i].revents;
            enum step step =
                events[2 + i].revents || has_closed ? STEP_BROKE : advance(&directions[i]);
            if (step == STEP_BROKE)
                return;
            moved |= step == STEP_MOVED;
        }
    }
}
