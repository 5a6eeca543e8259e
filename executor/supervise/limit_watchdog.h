/* Watches a command in a container until it ends, and reports how it ended and what it used.
 * Meanwhile it stops the command if the caller cancels, and enforces the limits that the kernel
 * does not: the timeout, the disk quota, and memory and CPU where there is no cgroup for them. */
#pragma once

#include "executor/supervise/container.h"
#include "executor/supervise/kernel_memory.h"

enum {
    WATCHDOG_START_TIMEOUT_MS = 30000, /* how long a container may take to become ready */
};

/* Watches a session, or a container whose init has been sent its command, and stops the container
 * before it returns. `baseline` is from kernel_memory_start. Fails if it cannot tell how the
 * command ended. */
int watchdog_run(struct container *container, const struct exec_request *request,
                 struct kernel_memory baseline, struct exec_outcome *outcome, struct error *err);
