/* Lists the mounts of a Docker container. The only writable mounts are the folders of the run's
 * "volume", which is the folder on the host that holds the outbox and everything else that the run
 * may write. Every other place that the image or the daemon would leave writable gets a read-only
 * mount on top of it. Files that would describe the host, such as /etc/resolv.conf, are
 * replaced. */
#pragma once

#include "executor/docker/create_request.h"

/* The caller sets `plan` and `spec`, and zeroes the other fields. */
struct docker_mounts {
    struct docker_plan *plan;
    const struct container_spec *spec;
    const struct machine_files *machine;

    json_t *mounts;
    json_t *points; /* the init's arguments, as executor/init/protocol.h describes them */
    /* The init's path is one that no image can predict, so that no link in an image can put another
     * file there. */
    char init[80];
    bool failed;
};

#define OWNED_DOCKER_MOUNTS OWNED(docker_mounts_free) struct docker_mounts

void docker_mounts_free(struct docker_mounts *list);
int docker_mounts_make(struct docker_mounts *list, struct error *err);
