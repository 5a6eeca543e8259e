/* Finds the parent cgroups, beneath which this process may make cgroups for its containers. The
 * parent is always the process's own cgroup. In a login session under cgroup v2, the process first
 * asks systemd for a user scope of its own. */
#pragma once

#include <linux/limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_FREEZER,
    CONTROLLER_COUNT,
};

struct cgroup_parent {
    struct {
        char path[PATH_MAX]; /* empty if this controller is unavailable */
        bool unified;
    } of[CONTROLLER_COUNT];
    char vacated[PATH_MAX]; /* the v2 cgroup that this process moved out of, or empty */
};

/* Fills in a zeroed struct. Under cgroup v2 this may move the process into a leaf cgroup. */
int cgroup_parent_find(struct cgroup_parent *parent, struct error *err);
/* Fills in the cgroups that another process is in. */
void cgroup_parent_of(pid_t pid, struct cgroup_parent *parent);
/* Moves this process back out of its leaf. The cgroups made beneath the parent must be gone. */
void cgroup_parent_leave(struct cgroup_parent *parent);

/* cgroup_parent_find and cgroup_parent_leave move the whole process. A process with concurrent runs
 * therefore holds its parent from before its first thread until after its last. While the parent is
 * held, neither function moves the process. */
void cgroup_parent_hold(bool held);
