/* What passes between the supervisor, outside the container, and the init, which is its PID 1. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

/* The descriptors that the init starts with. The command gets its own stdio, apart from 0 to 2,
 * so that what the engine says cannot be mistaken for the command's output, nor the reverse. */
enum {
    INIT_FD_CONTROL = 3, /* a SOCK_SEQPACKET socket; when it closes, the container ends */
    INIT_FD_SPEC,        /* a struct init_spec, then the strings of argv and of the environment */
    INIT_FD_STDIN,
    INIT_FD_STDOUT,
    INIT_FD_STDERR,
    INIT_FD_END,
};

/* Under a daemon the init has arguments, which are its mount points. One of the host's is followed
 * by "SECONDS NANOSECONDS WHEN": its ctime, and when that was read. The init then connects to this
 * socket, and is sent a stderr and the descriptors from INIT_FD_SPEC on. */
#define INIT_CONTROL_PATH "/.outseal-control"
#define INIT_LINKED_POINT \
    "is or lies beneath a symbolic link in the image, so nothing is mounted there"

enum {
    INIT_GIFTS = 1 + INIT_FD_END - INIT_FD_SPEC,
};

struct init_spec {
    uint64_t timeout_ms;
    uint64_t pids;           /* for RLIMIT_NPROC, or 0 */
    uint64_t cores;          /* how many the command is held to, or 0 for all */
    uint64_t samples_memory; /* 1 if the supervisor counts memory for want of a cgroup */
    uint32_t argument_count;
    uint32_t variable_count;
    uint64_t relay_port; /* or 0 */
    /* Only under gVisor: whom the command runs as. No descriptor can be sent out of there. */
    uint32_t guest_user;
    uint32_t guest_group;
};

#define INIT_EGRESS_PATH "/.outseal-egress"

/* From the supervisor, one byte each. Pausing is for hosts that have no freezer. */
enum init_order {
    INIT_GO = 'g', /* the first; the command does not start without it */
    INIT_PAUSE = 'p',
    INIT_RESUME = 'r',
    INIT_COUNT = 'c', /* for a guest */
};

/* INIT_READY comes before the command starts and carries these, as the container sees them, unless
 * it is a guest. */
enum {
    INIT_VIEW_PIDFD, /* of the init */
    INIT_VIEW_PROC,
    /* The rest come only with `samples_memory`. */
    INIT_VIEW_SOCKETS,       /* a NETLINK_SOCK_DIAG socket */
    INIT_VIEW_SYSV_SEGMENTS, /* these three are absent on a kernel without System V IPC */
    INIT_VIEW_SYSV_QUEUES,
    INIT_VIEW_SYSV_SEMAPHORES,
    INIT_VIEWS,
};

enum init_news {
    INIT_READY = 1,
    INIT_PAUSED,
    INIT_COUNTED,
    /* Each of the rest is the last word, and is sent once every other process is gone. The init
     * then stays until its socket closes, so that its cgroup can still be read. */
    INIT_EXITED,
    INIT_SIGNALED,
    INIT_OVERDUE, /* the timeout passed and the supervisor did not act: it must be suspended */
    INIT_STOPPED,
};

struct init_report {
    uint32_t news;
    uint32_t code;
    uint64_t cpu_ms;
    uint64_t peak_memory;
    uint64_t
        unnamed; /* from a guest, paused or counted: the size of the deleted files that it holds */
};

_Static_assert((int)INIT_GIFTS <= (int)INIT_VIEWS, "init_send has room for either");

/* Sends one message with up to INIT_VIEWS descriptors. Fails with errno set. */
static inline bool init_send(int socket, const void *data, size_t size, const int *fds,
                             size_t count)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(INIT_VIEWS * sizeof *fds)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = count > 0 ? space : NULL,
                             .msg_controllen = count > 0 ? CMSG_SPACE(count * sizeof *fds) : 0};
    struct cmsghdr *header = (struct cmsghdr *)space;
    *header = (struct cmsghdr){CMSG_LEN(count * sizeof *fds), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), fds, count * sizeof *fds);
    return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}
