/* Starts a program with nothing of ours: no descriptor but those listed, no environment, terminal
 * or signal state, inside the job's cgroups, and never as root. */
#pragma once

#include "base/os/child.h"
#include "executor/cgroup/cgroup.h"

struct launch {
    const char *program;
    const struct buffer *argv;
    int fds[CHILD_MAX_FDS]; /* fds[n] becomes descriptor n; complaints go to fds[2] */
    size_t fd_count;
    const struct cgroup *cgroup;
    const struct container_spec *spec;
};

/* Whether the job's mounts and image are first staged in its folder; see mounts.h. */
bool launch_stages(const struct container_spec *spec);
/* Where the launched program finds `folder`. */
const char *launch_folder_path(const char *folder);
int launch_start(const struct launch *launch, pid_t *pid, struct error *err);
