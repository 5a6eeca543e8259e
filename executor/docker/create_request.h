/* Builds the request that asks a Docker daemon to create a container, and checks the result. The
 * check is needed because a daemon silently ignores any setting that it does not know or cannot
 * apply, even a limit. */
#pragma once

#include "executor/docker/api.h"
#include "executor/setup/machine_files.h"

/* These paths are relative to the container's folder. */
#define CREATE_REQUEST_FOLDER "docker"
#define CREATE_REQUEST_CONTROL CREATE_REQUEST_FOLDER "/control"

enum {
    /* runc needs several threads until it becomes the init, so a lower limit is set only after
     * that. */
    CREATE_REQUEST_MIN_PIDS = 32,
};

/* The part of a plan that is particular to the Docker engine. */
struct docker_plan {
    struct docker_api api;
    char name[64]; /* the container's name, which also begins the names of its volumes */
    char runtime[128];
    bool selinux; /* The daemon gives its containers SELinux labels. */
    bool gvisor;  /* The runtime is gVisor, whose processes the host cannot see. */
    json_t *image;
    bool has_volumes;
};

/* These functions return the ids that the command runs with. */
uid_t create_request_user(void);
gid_t create_request_group(void);
/* Returns the limits that the container's cgroup must have once the command runs. */
struct limits create_request_cgroup_limits(const struct docker_plan *plan,
                                           const struct container_spec *spec);

/* Builds the body of the request, and makes the files and volumes that the body names. */
int create_request_write(struct docker_plan *plan, const struct container_spec *spec,
                         const struct machine_files *machine, json_t **request, struct error *err);
/* Refuses if the daemon dropped a setting of the request or added a mount. `made` is the daemon's
 * description of the container before it starts. */
int create_request_check(const json_t *request, const json_t *made, struct error *err);
