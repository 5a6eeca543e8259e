/* Defines the state that all the threads of the HTTP server share, such as its settings, quotas,
 * queued runs and metrics, and declares the function that writes the server's log. */
#pragma once

#include <stdatomic.h>

#include "broker/http/deadlines.h"
#include "broker/http/held_sessions.h"
#include "broker/http/metrics.h"
#include "broker/http/name_lock.h"
#include "broker/http/server.h"
#include "broker/http/tree_memory.h"
#include "broker/service/service.h"

enum {
    SERVER_MAX_CONNECTIONS = 1024,
    SERVER_MIN_RATE = 4096, /* A body must move at least this many bytes a second. */
};

struct server {
    struct server_settings settings;
    struct service service;
    struct accounts *accounts;
    struct name_locks names;
    struct tree_memory trees;
    struct pending_runs *pending_runs;
    struct held_sessions sessions;
    struct deadlines deadlines;
    struct metrics metrics;
    const struct broker *owner; /* Threads use this only for its cache and its locks. */

    atomic_uint requests;
    _Atomic uint64_t last_request_ms;
    uint64_t tokens_checked_ms; /* Only the main thread uses this. */
    atomic_bool draining;
};

/* Writes one escaped line to stderr. */
void server_log(const char *format, ...) PRINTF_LIKE(1, 2);
