/* Starts bwrap, the bubblewrap process that makes a container, inside the container's cgroups and
 * never as root. Where the container needs an image or files of the host, those are first mounted
 * where bwrap will find them. The process inherits only the listed descriptors, and none of the
 * caller's environment, terminal or signal state. */
#pragma once

#include "base/os/child.h"
#include "executor/cgroup/cgroup.h"

struct launch {
    const char *program;
    const struct buffer *argv;
    int fds[CHILD_MAX_FDS]; /* fds[n] becomes descriptor n, so errors are written to fds[2]. */
    size_t fd_count;
    const struct cgroup *cgroup;
    const struct container_spec *spec;
};

/* Returns whether the image and the host mounts are first mounted beneath the container's folder,
 * as executor/setup/host_mounts.h describes. */
bool launch_stages(const struct container_spec *spec);
/* Returns false on a host that gives user namespaces to bwrap alone, as AppArmor can. */
bool launch_can_stage(void);
/* Returns the path at which bwrap finds the container's folder. */
const char *launch_folder_path(const char *folder);
int launch_start(const struct launch *launch, pid_t *pid, struct error *err);
