/* Starts a session in a process of its own, which outlives the command that asked for it. A session
 * is a container that stays alive on a channel. SIGTERM ends it as `session stop` would. */
#pragma once

#include "broker/run/run.h"

/* Returns once the session is ready, with the object that describes it. The broker's store is
 * closed and opened again, because an open store must not cross a fork. No other thread may be
 * running. */
int holder_process_start(struct broker *broker, const struct run_request *request,
                         json_t **description, struct error *err);
