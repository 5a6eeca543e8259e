#include "executor/engine.h"

/* Distributions give this id to no one, and a container's usual map of 65,536 ids has it. "nobody"
 * will not do: other daemons run as it, and could then reach into a job. */
enum {
    UNPRIVILEGED_ID = 65530,
};

uid_t engine_host_id(void)
{
    return geteuid() == 0 ? UNPRIVILEGED_ID : (uid_t)-1;
}

const char *engine_enforcement_name(enum enforcement enforcement)
{
    static const char *const names[] = {"broker", "watchdog",  "sampled",
                                        "rlimit", "cgroup-v1", "cgroup-v2"};
    return names[enforcement];
}
