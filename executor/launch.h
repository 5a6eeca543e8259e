/* Starts a program with nothing of ours: no descriptor but those listed, no environment, terminal
 * or signal state, inside the job's cgroups, and never as root. */
#pragma once

#include "executor/cgroup.h"

enum {
    LAUNCH_MAX_FDS = 16,
};

struct launch {
    const char *program;
    const struct buffer *argv;
    int fds[LAUNCH_MAX_FDS]; /* fds[n] becomes descriptor n; complaints go to fds[2] */
    size_t fd_count;
    const struct cgroup *cgroup;
    const char *folder;
};

/* Where the launched program finds `folder`. */
const char *launch_folder_path(const char *folder);
int launch_start(const struct launch *launch, pid_t *pid, struct error *err);
