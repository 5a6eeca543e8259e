/* The HTTP front. schema/openapi.yaml describes what it serves.
 *
 * Each connection has a thread, which may wait. Whatever is scarce has a bound, and fair_share.h
 * divides it among the callers. */
#pragma once

#include "broker/run/run.h"

struct server_settings {
    const char *listen;
    const char *certificate; /* the paths of two PEM files, or both NULL */
    const char *key;
    bool insecure_http; /* it may listen beyond the loopback without TLS */
    uint64_t workers;
    uint64_t queue;
    uint64_t max_upload;
    uint64_t patience_ms; /* with a client */
    uint64_t drain_ms;
    int parent; /* the pidfd of the process that a private server belongs to, or -1 */
    const struct run_request *terms; /* see service.h */
};

/* Returns after a signal or its parent's end, once it has drained. Its log goes to stderr. */
int server_run(const struct broker *broker, const struct server_settings *settings,
               struct error *err);
