/* Creates and destroys a container of a Docker or Podman daemon. The daemon makes the namespaces,
 * the mounts and the cgroups, and nothing else passes through it. The container's PID 1 is
 * Outseal's own init program, which connects back to this process on a socket, and from then on
 * behaves as it does under bubblewrap. So the daemon never sees the command, its secrets or its
 * output, and the container ends when that socket closes. */
#pragma once

#include "executor/engine.h"

/* These functions are `engine.create` and `engine.destroy`. */
int docker_container_create(const struct container_spec *spec, struct container_plan *plan,
                            struct container **container, struct error *err);
void docker_container_destroy(struct container *container);
