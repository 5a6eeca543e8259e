/* Finds where this process may make cgroups: always beneath its own, which for a login session
 * under cgroup v2 means first asking systemd for a user scope. */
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
        char path[PATH_MAX]; /* empty if this controller cannot be had */
        bool unified;
    } of[CONTROLLER_COUNT];
    char vacated[PATH_MAX]; /* the v2 cgroup that this process stepped out of, if it did */
};

int cgroup_parent_find(struct cgroup_parent *home, struct error *err);
/* Where another process is now. */
void cgroup_parent_of(pid_t pid, struct cgroup_parent *home);
/* Puts this process back, once the cgroups made beneath the home are gone. */
void cgroup_parent_leave(struct cgroup_parent *home);

/* Finding and leaving move the whole process. So one with runs side by side holds its home from
 * before its first thread until after its last, and meanwhile those two only look it up. */
void cgroup_parent_hold(bool held);
