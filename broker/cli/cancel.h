/* Handles SIGINT, SIGTERM and SIGHUP for a command that runs code. Until the code starts there is
 * nothing to lose, so these signals end the program. After that they cancel the run, and the files
 * that the code wrote are still stored and signed. */
#pragma once

#include "broker/run/run.h"

/* Sets the request's `cancel_fd` and `on_start`. */
int cancel_listen(struct run_request *request, struct error *err);
/* Makes a second signal exit at once. Use this only if the run is sealed without this process. */
void cancel_allow_early_exit(void);
