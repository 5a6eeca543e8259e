/* What the daemon is asked to make for a job, and the check that it did. A daemon passes over in
 * silence whatever it does not know or cannot do, limits included. */
#pragma once

#include "executor/docker/api.h"
#include "executor/engine.h"

/* Beneath the job's folder. */
#define CREATE_REQUEST_FOLDER "docker"
#define CREATE_REQUEST_CONTROL CREATE_REQUEST_FOLDER "/control"

enum {
    /* runc has threads until it becomes the init. A lower limit is set only after that. */
    CREATE_REQUEST_LEAST_PIDS = 32,
};

/* What a plan holds under this engine. */
struct docker_plan {
    struct api api;
    char name[64]; /* of the container, and the start of its volumes' */
    char runtime[128];
    bool gvisor; /* the runtime is gVisor, whose processes are not the host's */
    json_t *image;
    bool has_volumes;
};

uid_t create_request_user(void);
gid_t create_request_group(void);
/* What the container's cgroup may hold, once the command runs. */
struct limits create_request_cgroup_limits(const struct docker_plan *plan,
                                           const struct container_spec *spec);

/* Makes the files and the volumes that it names, and gives the body that creates the container. */
int create_request_write(struct docker_plan *plan, const struct container_spec *spec,
                         json_t **order, struct error *err);
/* `made` is the container, as the daemon describes it before it starts. */
int create_request_check(const json_t *order, const json_t *made, struct error *err);
