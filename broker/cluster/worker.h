/* Implements the worker, the program that carries out one run inside a Kubernetes pod. It fetches
 * the request and its files from the server, runs the command by the same steps as a local run, and
 * sends back the output and the changed files. The worker's store is only scratch space, and
 * nothing is ever signed there. */
#pragma once

#include "broker/run/run.h"

/* `signals` has only `on_start` and `cancel_fd`, which is an eventfd. The broker sends the rest of
 * the request. Succeeds if the broker was told how the run went. */
int worker_serve(const struct broker *broker, const struct run_request *signals, struct error *err);
