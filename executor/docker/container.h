/* One job in a daemon's container. The daemon makes the namespaces, the mounts and the cgroups, and
 * nothing else goes through it: the init calls back on a socket, and is handed the same descriptors
 * as under bubblewrap. So output is never framed or logged, secrets are in no daemon's records, and
 * the container ends when that socket closes. */
#pragma once

#include "executor/engine.h"

/* As `engine.run`. */
int docker_container_run(const struct job *job, const struct plan *plan, struct outcome *outcome,
                         struct error *err);
