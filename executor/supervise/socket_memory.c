#include "executor/supervise/socket_memory.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "base/io.h"
#include "executor/supervise/amounts.h"
#include "executor/supervise/proc_stats.h"

enum {
    SOCKET_RECORD_BYTES = 2048,
    NETLINK_QUEUE_COLUMN = 4,
};

/* The sockets that the kernel described, and the bytes in their buffers. */
struct socket_listing {
    uint64_t sockets;
    uint64_t bytes;
};

/* How many sockets exist, including closed ones whose data is still queued somewhere. */
struct socket_totals {
    uint64_t local; /* AF_UNIX */
    uint64_t others;
    uint64_t host_inet_bytes; /* in the TCP and UDP buffers of the whole host */
};

/* Copies the attribute `type`, which follows a message's header of `header_size` bytes. */
static bool read_attribute(const struct nlmsghdr *message, size_t header_size, unsigned type,
                           void *value, size_t size)
{
    const char *at = (const char *)message + NLMSG_SPACE(header_size);
    const char *end = (const char *)message + message->nlmsg_len;
    for (struct rtattr attribute; at + sizeof attribute <= end;
         at += RTA_ALIGN(attribute.rta_len)) {
        memcpy(&attribute, at, sizeof attribute);
        if (attribute.rta_len < sizeof attribute)
            break;
        if (attribute.rta_type == type) {
            memcpy(value, at + sizeof attribute,
                   smaller(size, attribute.rta_len - sizeof attribute));
            return true;
        }
    }
    return false;
}

static void add_socket(struct socket_listing *listing, const struct nlmsghdr *message,
                       size_t header_size, unsigned type)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    listing->sockets += read_attribute(message, header_size, type, memory, sizeof memory);
    listing->bytes += (uint64_t)memory[SK_MEMINFO_RMEM_ALLOC] + memory[SK_MEMINFO_WMEM_ALLOC] +
                      memory[SK_MEMINFO_WMEM_QUEUED] + memory[SK_MEMINFO_OPTMEM];
}

static void add_inet(struct socket_listing *listing, const struct nlmsghdr *message)
{
    add_socket(listing, message, sizeof(struct inet_diag_msg), INET_DIAG_SKMEMINFO);
}

/* The data of a Unix socket is charged to its sender, which the kernel no longer lists once it is
 * closed. If a stream has nothing left to read, its closed peer is known to hold nothing, and
 * counts as listed. */
static void add_local(struct socket_listing *listing, const struct nlmsghdr *message)
{
    const struct unix_diag_msg *header = NLMSG_DATA(message);
    uint32_t peer = 0;
    struct unix_diag_rqlen queues = {0};
    add_socket(listing, message, sizeof *header, UNIX_DIAG_MEMINFO);
    read_attribute(message, sizeof *header, UNIX_DIAG_PEER, &peer, sizeof peer);
    read_attribute(message, sizeof *header, UNIX_DIAG_RQLEN, &queues, sizeof queues);
    listing->sockets += header->udiag_type == SOCK_STREAM &&
                        header->udiag_state == TCP_ESTABLISHED && peer == 0 &&
                        queues.udiag_rqueue == 0;
}

/* The kernel writes each part of its answer when the previous part is read, so this function never
 * has to wait. */
static void list_sockets(int diagnostics, const void *request, size_t size,
                         void (*add)(struct socket_listing *, const struct nlmsghdr *),
                         struct socket_listing *listing)
{
    struct nlmsghdr header = {.nlmsg_len = (uint32_t)NLMSG_LENGTH(size),
                              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                              .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    struct iovec pieces[] = {{.iov_base = &header, .iov_len = sizeof header},
                             {.iov_base = (void *)request, .iov_len = size}};
    if (sendmsg(diagnostics, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)},
                MSG_DONTWAIT) < 0)
        return;
    struct nlmsghdr answer[2048];
    for (ssize_t left; (left = recv(diagnostics, answer, sizeof answer, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *message = answer; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left))
            if (message->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                add(listing, message);
}

static struct socket_listing list_local(int diagnostics)
{
    struct socket_listing listing = {0};
    struct unix_diag_req request = {
        .sdiag_family = AF_UNIX,
        .udiag_states = UINT32_MAX,
        .udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN | UDIAG_SHOW_MEMINFO,
    };
    list_sockets(diagnostics, &request, sizeof request, add_local, &listing);
    return listing;
}

static struct socket_listing list_inet(int diagnostics)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP};
    struct socket_listing listing = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (size_t j = 0; j < COUNT_OF(protocols); j++) {
            struct inet_diag_req_v2 request = {
                .sdiag_family = families[i],
                .sdiag_protocol = protocols[j],
                .idiag_ext = 1 << (INET_DIAG_SKMEMINFO - 1),
                .idiag_states = ~(UINT32_C(1) << TCP_TIME_WAIT),
            };
            list_sockets(diagnostics, &request, sizeof request, add_inet, &listing);
        }
    }
    return listing;
}

/* A line of /proc/net/protocols begins "NAME SIZE SOCKETS PAGES". Returns one of those numbers. */
static uint64_t protocol_figure(char *table, const char *line_start, unsigned column)
{
    char *at = strstr(table, line_start);
    uint64_t figure = 0;
    if (at)
        at += strlen(line_start);
    for (unsigned i = 0; at && i < column; i++)
        figure = strtoull(at, &at, 10);
    return figure;
}

static struct socket_totals read_totals(int proc)
{
    enum {
        SOCKETS = 2,
        PAGES = 3,
    };
    char text[8192];
    struct socket_totals totals = {0};
    if (io_read_setting(proc, "1/net/protocols", text, sizeof text) < 0)
        return totals;
    totals.local = protocol_figure(text, "\nUNIX ", SOCKETS) +
                   protocol_figure(text, "\nUNIX-STREAM ", SOCKETS);
    totals.host_inet_bytes =
        (protocol_figure(text, "\nTCP ", PAGES) + protocol_figure(text, "\nUDP ", PAGES)) *
        (uint64_t)getpagesize();
    if (io_read_setting(proc, "1/net/sockstat", text, sizeof text) == 0)
        totals.others = excess(io_setting_field(text, "sockets: used"), totals.local);
    return totals;
}

/* Returns the size of a new socket's buffer, which the seccomp filter keeps the command from
 * raising. */
static uint64_t usual_buffer_size(int any_socket)
{
    int size = 208 * 1024;
    getsockopt(any_socket, SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){sizeof size});
    return (uint64_t)size;
}

uint64_t socket_memory_count(int proc, int diagnostics)
{
    uint64_t own = diagnostics >= 0;
    struct socket_totals before = read_totals(proc);
    if (before.local == 0 && before.others <= own)
        return 0;
    struct socket_listing local = list_local(diagnostics);
    /* Listing TCP sockets walks a table that covers the whole host, so it is skipped where
     * possible. */
    struct socket_listing inet =
        before.others > own ? list_inet(diagnostics) : (struct socket_listing){0};
    OWNED_FD netlink = openat(proc, "1/net/netlink", O_RDONLY | O_CLOEXEC);
    uint64_t listed = local.bytes + inet.bytes +
                      proc_stats_sum_table(netlink, NETLINK_QUEUE_COLUMN, NETLINK_QUEUE_COLUMN);

    /* Sockets that came or went during the listing must not be mistaken for unlisted sockets. */
    struct socket_totals after = read_totals(proc);
    uint64_t local_count = smaller(before.local, after.local);
    uint64_t other_count = excess(smaller(before.others, after.others), own);
    uint64_t buffer = usual_buffer_size(diagnostics);
    /* A TCP connection that has ended is not listed, and keeps its unread data. A socket that was
     * never connected looks the same, so the host's total keeps this guess in bounds. */
    uint64_t unlisted = excess(local_count, local.sockets) * buffer +
                        smaller(excess(other_count, inet.sockets) * buffer,
                                excess(after.host_inet_bytes, inet.bytes));
    return listed + unlisted + (local_count + other_count) * SOCKET_RECORD_BYTES;
}
