/* What an init is told of its job. The command and its variables go to it alone: no engine parses
 * them, and they show in no command line and to no daemon. */
#pragma once

#include "executor/engine.h"
#include "executor/init/protocol.h"

/* `spec` has what the engine decides. Returns a file in memory, or -1 with errno set. */
int spec_hold(const struct job *job, struct init_spec spec);
