/* Stays with a container until it ends, and enforces what the kernel does not: the clock, the
 * volume's quota, and memory and CPU where there is no cgroup for them. */
#pragma once

#include "executor/setup/stdio_pipes.h"
#include "executor/supervise/container.h"
#include "executor/supervise/disk_quota.h"

/* Starts the pipes too. On return the container has ended. It fails if it cannot say how the
 * command did, and then `outcome->started` tells whether the command may have run. */
int watchdog_run(const struct job *job, struct container *container, struct pipes *pipes,
                 struct volume *volume, struct outcome *outcome, struct error *err);
