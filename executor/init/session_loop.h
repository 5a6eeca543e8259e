/* Runs the main loop of the init (PID 1) in a session, which is a container that stays alive for
 * many commands. The init starts each command, reports how it ended, and kills its processes on
 * request. It also reads and drops what background processes write after their command has ended,
 * so that they neither block nor die of SIGPIPE. */
#pragma once

#include "executor/init/protocol.h"

/* Returns the type of the final report, once the supervisor has closed its socket or `timer` has
 * expired. `children` is from children_watch. */
enum init_report_type session_loop(const struct init_spec *spec, int children, int timer);
