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
#include <stddef.h>

enum {
    /* Each command has a listener, which lasts for as long as any of its processes. */
    INTERCEPT_MAX_EVENTS = 1024,
};

/* Returns whether a command that starts now can be given a listener. */
bool intercept_has_room(void);
/* Takes ownership of a listener, which may be -1. */
void intercept_add(int listener, bool as_root);
/* Fills in the events to poll for, and returns their number. */
size_t intercept_watch(struct pollfd events[static INTERCEPT_MAX_EVENTS]);
/* Handles those events after the poll. */
void intercept_serve(const struct pollfd *events);
/* Ends the call of fallocate for which the supervisor was asked. */
void intercept_finish_allocation(bool granted);
/* Returns whether a process was killed for a 32-bit call since this was last asked. */
bool intercept_take_killed_32_bit(void);
