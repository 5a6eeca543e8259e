#include "executor/engine.h"

#include <string.h>

/* A root broker runs containers as this id. Distributions assign the id to no user, and it lies
 * within the 65,536 ids that an outer container usually maps. The user "nobody" would be unsafe,
 * because other daemons run as nobody and could then reach into a container. */
enum {
    UNPRIVILEGED_ID = 65530,
};

int engine_find(const char *name, const struct engine **engine, struct error *err)
{
    static const struct engine *const engines[] = {&bubblewrap_engine, &docker_engine};
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        *engine = engines[i];
        if (!name || strcasecmp(name, engines[i]->name) == 0)
            return 0;
    }
    return error_set(err, ERROR_INVALID,
                     "there is no engine '%s'; use 'bubblewrap', or 'docker' for Podman too", name);
}

uid_t engine_host_id(void)
{
    return geteuid() == 0 ? UNPRIVILEGED_ID : (uid_t)-1;
}

const char *engine_enforcement_name(enum enforcement enforcement)
{
    static const char *const names[] = {"broker",    "watchdog",  "sampled", "rlimit",
                                        "cgroup-v1", "cgroup-v2", "pod"};
    return names[enforcement];
}
