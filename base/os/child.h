/* Starting a program with nothing of ours: no descriptor but those listed, and no terminal or
 * signal state. Between child_fork and the exec, a child may neither allocate nor lock. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    CHILD_MAX_FDS = 32,
};

/* Returns 0 in the child, which is in a session of its own, in the folder "/". */
pid_t child_fork(int complaints, struct error *err);
/* Unless `holds`, says "cannot WHAT" and why, and exits. */
void child_require(bool holds, int complaints, const char *what);
void child_drop_root(uid_t id, int complaints);
/* fds[n] becomes descriptor n, and all others are closed. Complaints go to fds[2]. */
void child_arrange(const int *fds, size_t count);
