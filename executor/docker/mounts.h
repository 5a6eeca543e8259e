/* A container's mounts. Only the job's volume is writable: what the image or the daemon would leave
 * open is covered, and what would tell of the host is replaced. */
#pragma once

#include "executor/docker/create_request.h"

/* Set the first two, and zero the rest. */
struct docker_mounts {
    struct docker_plan *plan;
    const struct container_spec *spec;

    json_t *mounts;
    json_t *points; /* the init's arguments; see init/protocol.h */
    /* At a name that no image can know, so that no link in one can put another file there. */
    char init[80];
    bool failed;
};

#define OWNED_DOCKER_MOUNTS OWNED(docker_mounts_free) struct docker_mounts

void docker_mounts_free(struct docker_mounts *layout);
int docker_mounts_make(struct docker_mounts *layout, struct error *err);
