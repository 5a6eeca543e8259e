/* Forks a child process and prepares it for exec, so that it inherits no terminal, no signal state,
 * and only the listed descriptors. The child can also give up root. Between child_fork and the
 * exec, the child may neither allocate nor take a lock. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    CHILD_MAX_FDS = 32,
};

/* Returns 0 in the child, which has called setsid and is in the folder "/". */
pid_t child_fork(int error_fd, struct error *err);
/* If the condition is false, writes "cannot WHAT" and the text of errno to `error_fd`, and
 * exits. */
void child_require(bool condition, int error_fd, const char *what);
/* Waits for the child `pid` to end. `status` may be NULL, and is unchanged if the wait fails. */
void child_wait(pid_t pid, int *status);
void child_drop_root(uid_t id, int error_fd);
/* Makes fds[n] descriptor n, and closes all others. Errors are written to fds[2]. */
void child_set_descriptors(const int *fds, size_t count);
