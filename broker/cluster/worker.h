/* What a pod runs: one run, with the steps that it would take on the broker's own machine. The
 * worker's store is only room to work in, and nothing is ever signed there. */
#pragma once

#include "broker/run/run.h"

/* The request has only a `cancel_fd`, which is an eventfd, and `on_start`. Succeeds if the broker
 * was told how the run went. */
int worker_serve(const struct broker *broker, struct run_request *request, struct error *err);
