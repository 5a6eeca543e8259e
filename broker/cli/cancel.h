/* SIGINT, SIGTERM and SIGHUP, for a command that runs code. Until the code starts there is nothing
 * to lose, and they end the program. After that they cancel the run, and what it
 * wrote is sealed. */
#pragma once

#include "broker/run/run.h"

/* Sets the request's `cancel_fd` and `on_start`. */
int cancel_listen(struct run_request *request, struct error *err);
/* For a run that does not need this process to end well: a second signal exits at once. */
void cancel_allow_leaving(void);
