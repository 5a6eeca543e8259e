/* Answers the few system calls that the command's seccomp filter hands to the container's init
 * (PID 1). The calling thread waits for the answer.
 *
 *   sysinfo             reports the memory that the container's /proc/meminfo shows
 *   sched_getaffinity   use the CPU numbers of cpu_affinity.h
 *   sched_setaffinity
 *   fallocate           succeeds if the broker approves the space; see fallocate.h
 *   chroot              succeeds only if the command acts as root and names its present root
 *   a 32-bit call       kills the process, and is noted in the init's final report to the broker
 *
 * Until the init has received a call, a signal can make the call fail with EINTR. Linux has no way
 * to prevent that, so the init receives each call at once, even while an earlier one waits.
 *
 * The kernel hands these calls over through a descriptor, which is called the listener. The init
 * never waits for the command here, and makes no call that needs more rights than the command
 * has. */
#pragma once

#include <poll.h>
#include <stdbool.h>

/* Takes ownership of the listener `fd`. Until then, the other functions do nothing. */
void intercept_open(int fd, bool as_root);
/* Returns the event to poll for. */
struct pollfd intercept_watch(void);
/* Handles one call after the poll. */
void intercept_serve(const struct pollfd *event);
/* Ends the call of fallocate for which the supervisor was asked. */
void intercept_finish_allocation(bool granted);
/* Returns whether a process was killed for a 32-bit call. */
bool intercept_killed_32_bit(void);
