/* Holds the parts of the init that are needed only under a Docker daemon, which cannot pass
 * descriptors to the init and may not have made the container as it was asked to. */
#pragma once

#include <stdbool.h>

#include "executor/init/protocol.h"

/* Connects to the supervisor as INIT_FD_CONTROL, and receives the spec and a new stderr. Fails with
 * errno set. */
bool join_supervisor(struct init_spec *spec);
/* Returns whether the container is as the supervisor asked, and otherwise says on stderr what is
 * wrong. `points` is the init's arguments, and ends in NULL. */
bool join_check_container(const struct init_spec *spec, char *const *points);
/* Returns the size of the deleted files that processes hold open in the outbox, /tmp and
 * /dev/shm. */
uint64_t join_count_deleted(void);
