/* Holds the steps that the init, which is the container's PID 1, takes only when a Docker daemon
 * made the container.
 *
 * The daemon cannot pass descriptors to the init, so the init connects through a Unix socket to its
 * supervisor, the Outseal process outside the container. The daemon may not have made the container
 * as it was asked to, so the init checks the container's mounts and its own privileges. Under
 * gVisor, the init also measures the deleted files that processes still hold open, because they
 * count towards the disk quota. */
#pragma once

#include <stdbool.h>

#include "executor/init/protocol.h"

/* Connects to the supervisor as INIT_FD_CONTROL, and receives the spec and a new stderr. Fails with
 * errno set. */
bool join_supervisor(struct init_spec *spec);
/* Returns whether the container is as the supervisor asked, and otherwise says on stderr what is
 * wrong. `points` is the init's arguments, and ends in NULL. */
bool join_check_container(const struct init_spec *spec, char *const *points);
/* Returns the size of the deleted files that processes hold open in the volume. */
uint64_t join_count_deleted(void);
