/* Removes the containers and volumes that runs made in a Docker daemon. A container that has
 * started removes itself, but a volume or a container that never started must be removed by
 * request. Each of them has the label `outseal`, whose value is the container's name. */
#pragma once

#include "executor/docker/api.h"

#define CLEANUP_LABEL "outseal"

/* A container that has `ended` is not killed first, because that can stall Docker for ten
 * seconds. */
int cleanup_remove_container(struct docker_api *api, const char *name, bool ended,
                             struct error *err);
/* Removes the volumes of the container `own`. If `own` is NULL, removes the stale volumes that no
 * container uses. */
int cleanup_remove_volumes(struct docker_api *api, const char *own, struct error *err);
/* Removes what any store's runs left idle for too long to belong to a live run. Such things remain
 * if the daemon was unreachable when their run was cleaned up. */
void cleanup_remove_stale(struct docker_api *api);
