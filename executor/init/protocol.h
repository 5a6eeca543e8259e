/* What passes between the supervisor, outside the container, and the init, which is its PID 1. */
#pragma once

#include <stdint.h>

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

struct init_spec {
    uint64_t timeout_ms;
    uint64_t pids;
    uint64_t cores; /* how many the command is held to, or 0 for all */
    uint32_t argument_count;
    uint32_t variable_count;
    uint64_t relay_port; /* or 0 */
};

#define INIT_EGRESS_PATH "/.outseal-egress"

/* From the supervisor, one byte each. Pausing is for hosts that have no freezer. */
enum init_order {
    INIT_PAUSE = 'p',
    INIT_RESUME = 'r',
};

/* INIT_READY comes before the command starts and carries these, as the container sees them. */
enum {
    INIT_VIEW_PIDFD, /* of the init */
    INIT_VIEW_PROC,
    INIT_VIEW_SYSV_SHM, /* absent on a kernel without System V IPC */
    INIT_VIEWS,
};

enum init_news {
    INIT_READY = 1,
    INIT_PAUSED,
    /* Each of the rest is the last word, and is sent once every other process is gone. */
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
};
