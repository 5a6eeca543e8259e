/* Runs the HTTP server of `outseal serve`, whose API is described in schema/openapi.yaml.
 *
 * Each connection has a thread, so a handler may block. Every scarce resource has a limit, and
 * caller_quotas.h divides it among the callers. */
#pragma once

#include "broker/run/run.h"

struct server_settings {
    const char *listen;
    const char *certificate; /* This and `key` are the paths of PEM files, or both NULL. */
    const char *key;
    bool insecure_http; /* The server may listen beyond the loopback without TLS. */
    uint64_t workers;
    uint64_t queue;
    uint64_t max_upload;
    uint64_t idle_timeout_ms; /* This is how long a client may make no progress. */
    uint64_t drain_ms;
    int parent; /* This is the pidfd of the process that owns a private server, or -1. */
    const struct run_request *terms; /* See broker/service/service.h. */
};

/* Serves until a signal comes or the parent ends, and then drains. The log goes to stderr. */
int server_run(const struct broker *broker, const struct server_settings *settings,
               struct error *err);
