/* Measures the kernel memory that the sockets of a container's network namespace hold, so that it
 * counts towards the memory limit on a host that has no memory cgroup. */
#pragma once

#include <stdint.h>

/* `proc` is the container's /proc. `diagnostics` is a NETLINK_SOCK_DIAG socket that was made in the
 * container, or -1. A socket that the kernel does not describe is taken to have a full buffer. */
uint64_t socket_memory_count(int proc, int diagnostics);
