/* How the init starts under a daemon, which can hand it no descriptors and may not have done as it
 * was asked. Each fails with errno set. */
#pragma once

#include <stdbool.h>

#include "executor/init/protocol.h"

/* Fetches its descriptors from the supervisor's socket, and puts each in its place. */
bool join_supervisor(struct init_spec *spec);
/* Says on stderr what is wrong with the container, if anything is. `points` ends in NULL. */
bool join_find_sound(const struct init_spec *spec, char *const *points);
/* The size of the deleted files that processes hold open on the volume. */
uint64_t join_count_deleted(void);
