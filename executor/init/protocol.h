/* Defines the messages between the supervisor and the init. The supervisor is the part of the
 * broker that watches a container from outside, and the init is the container's PID 1. They share
 * one SOCK_SEQPACKET socket, and the init ends the container when that socket closes.
 *
 *   1. The supervisor sends a struct init_spec, which describes the container.
 *   2. The init confines itself and reports INIT_READY.
 *   3. The supervisor sends INIT_EXEC, for which it need not wait until the init is ready.
 *   4. The init runs the command, and sends a final report once every other process is gone.
 *
 * The init of a session accepts any number of commands, and sends its final report only when the
 * container ends. Each of its commands has a socket of its own, on which the supervisor sends a
 * struct init_command_request and the init reports how that command ended.
 *
 * The command and its variables go only to the init, so they appear in no command line of an engine
 * and in no daemon's records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "executor/network_protocol.h"

enum {
    INIT_FD_CONTROL = 3,    /* the init's descriptor for the socket */
    INIT_MAX_COMMANDS = 64, /* how many commands a session runs at once */
    /* The init waits this long after a timeout before it acts in the supervisor's place. */
    INIT_OVERDUE_GRACE_MS = 1000,
};

/* A daemon cannot pass descriptors, so under a daemon the init connects to this path, and gets its
 * stderr along with the init_spec. The init's arguments are then the container's mount points. A
 * mount of the host's is followed by "SECONDS NANOSECONDS WHEN", which gives the ctime of its
 * source and the time at which that ctime was read. A writable folder of the image is followed by
 * INIT_OVERLAID_POINT. */
#define INIT_OVERLAID_POINT "overlaid"
#define INIT_CONTROL_PATH "/.outseal-control"
#define INIT_EGRESS_PATH "/.outseal-egress"
#define INIT_LINKED_POINT \
    "is or lies beneath a symbolic link in the image, so nothing is mounted there"

struct init_spec {
    uint64_t pids;           /* the value for RLIMIT_NPROC, or 0 */
    uint64_t cpus;           /* how many CPUs the command sees, or 0 for all of the host's */
    uint64_t pins_cpus;      /* 1 if the command is held to that many CPUs */
    uint64_t samples_memory; /* 1 if the supervisor counts memory because there is no cgroup */
    uint64_t relay_port;     /* or 0 */
    uint64_t has_hosts;      /* 1 if the next message is an array of struct init_host */
    uint64_t acts_as_root;   /* 1 if changes of owner and user succeed and do nothing */
    uint64_t session_ms;     /* the lifetime of a session, or 0 for a container with one command */
    /* The command runs with these ids under gVisor. Both are 0 under any other runtime. */
    uint32_t gvisor_user;
    uint32_t gvisor_group;
};

/* After the init_spec, each message from the supervisor begins with one of these bytes. */
enum init_request {
    INIT_EXEC = 'x',
    INIT_PAUSE = 'p', /* with SIGSTOP, for hosts that have no cgroup freezer */
    INIT_RESUME = 'r',
    INIT_COUNT = 'c', /* asks for `deleted_bytes` under gVisor */
    /* One of these two answers each INIT_WANTS_SPACE. */
    INIT_GRANT_SPACE = 'g',
    INIT_REFUSE_SPACE = 'n',
    /* The last two requests are for a session, and each carries one descriptor. */
    INIT_DISCARD = 'd', /* Read this pipe, to which a background process may still write. */
    INIT_CONNECT = 'o', /* Relay this socket to a port of the container's loopback. */
};

struct init_session_request {
    char type;     /* an enum init_request */
    uint16_t port; /* for INIT_CONNECT */
};

/* Closing a command's socket has the same effect as `kills`. */
struct init_command_request {
    bool kills;
    struct winsize terminal; /* the terminal's new size, unless `kills` is set */
};

/* INIT_EXEC carries these descriptors. The command's stdio is separate from the init's, so that an
 * engine's messages and the command's output cannot be mistaken for each other. */
enum {
    INIT_EXEC_STDIN,
    INIT_EXEC_STDOUT,
    INIT_EXEC_STDERR,
    INIT_EXEC_RESULT,  /* becomes descriptor 3 with `has_result`, and is otherwise unused */
    INIT_EXEC_COMMAND, /* a file with a struct init_command, and the strings that follow it */
    INIT_EXEC_SOCKET,  /* the command's own socket, which only a session's command has */
    INIT_EXEC_FDS,
};

/* This struct is followed by argv, the environment, and the folder to start in. */
struct init_command {
    uint64_t timeout_ms;
    uint32_t prefer_bash;
    uint32_t has_result;
    uint32_t argument_count;
    uint32_t variable_count;
    struct winsize terminal; /* If this has rows, a session's command gets a terminal. */
};

/* A view is a descriptor that was opened inside the container, through which the supervisor can
 * watch it. INIT_READY carries the views, except under gVisor, which lets no descriptor out. */
enum {
    INIT_VIEW_PIDFD, /* of the init */
    INIT_VIEW_PROC,
    /* The remaining views come only with `samples_memory`. */
    INIT_VIEW_SOCKETS, /* a NETLINK_SOCK_DIAG socket */
    /* The tables of /proc/sysvipc are absent on a kernel without System V IPC. */
    INIT_VIEW_SYSV_SEGMENTS,
    INIT_VIEW_SYSV_QUEUES,
    INIT_VIEW_SYSV_SEMAPHORES,
    INIT_VIEWS,
};

/* Before it is ready, the init may ask for what executor/init/network_requests.h describes. Such a
 * report carries these descriptors. */
enum {
    INIT_ASK_ANSWER, /* a socket, to which the supervisor sends one byte if it succeeded */
    INIT_ASK_SOCKET,
    INIT_ASK_NETFILTER, /* only for INIT_ASK_REDIRECT, and only if the kernel has netfilter */
    INIT_ASK_FDS,
};

enum init_report_type {
    INIT_READY = 1,
    INIT_ASK_BIND, /* `code` is the port. */
    INIT_ASK_REDIRECT,
    INIT_PAUSED,
    INIT_COUNTED,
    INIT_WANTS_SPACE, /* The command has called fallocate, which may take `wanted_bytes`. */
    /* The remaining types are final reports. After a final report the init stays until its socket
     * closes, so that the supervisor can still read the cgroup. */
    INIT_EXITED,
    INIT_SIGNALED,
    INIT_OVERDUE, /* The timeout passed and the supervisor, probably suspended, did not act. */
    INIT_STOPPED,
    INIT_NO_CWD, /* The command did not start, and `code` is the errno of chdir. */
    /* A session's command did not start for another reason, and `code` is the errno. */
    INIT_NOT_STARTED,
};

struct init_report {
    uint32_t type;
    uint32_t code;
    uint64_t cpu_ms;
    uint64_t peak_memory;
    /* Under gVisor, INIT_PAUSED and INIT_COUNTED give the size of the open deleted files. */
    uint64_t deleted_bytes;
    char unresolved[INIT_UNRESOLVED_BYTES]; /* in a final report; see struct exec_outcome */
    uint64_t wanted_bytes;
    uint64_t wants_memory;  /* 1 if `wanted_bytes` is for a memfd, and not for the disk */
    uint64_t killed_32_bit; /* 1 in a final report if a process was killed for a 32-bit call */
};

_Static_assert((int)INIT_EXEC_FDS <= (int)INIT_VIEWS, "a message has room for either set");

/* Sends one message with up to INIT_VIEWS descriptors. Fails with errno set. */
static inline bool init_send(int socket, const void *data, size_t size, const int *fds,
                             size_t count)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(INIT_VIEWS * sizeof *fds)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = (void *)data, .iov_len = size},
                             .msg_iovlen = 1};
    if (count > 0) {
        message.msg_control = space;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        struct cmsghdr *header = (struct cmsghdr *)space;
        *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof *fds),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, count * sizeof *fds);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}

/* Receives one message as recvmsg does, and puts up to `count` descriptors in `fds`. The
 * descriptors close on exec. Elements of `fds` for which nothing came are left unchanged. */
static inline ssize_t init_receive(int socket, void *data, size_t size, int *fds, size_t count,
                                   int flags)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(INIT_VIEWS * sizeof *fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = data, .iov_len = size},
                             .msg_iovlen = 1,
                             .msg_control = space,
                             .msg_controllen = count > 0 ? CMSG_SPACE(count * sizeof *fds) : 0};
    ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = received > 0 && count > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header) {
        size_t sent = (header->cmsg_len - CMSG_LEN(0)) / sizeof *fds;
        memcpy(fds, CMSG_DATA(header), (sent < count ? sent : count) * sizeof *fds);
    }
    return received;
}
