/* What the threads of a server share. */
#pragma once

#include <stdatomic.h>

#include "broker/http/fair_share.h"
#include "broker/http/metrics.h"
#include "broker/http/name_lock.h"
#include "broker/http/server.h"
#include "broker/http/shared_trees.h"
#include "broker/service/service.h"

enum {
    SERVER_MAX_CONNECTIONS = 1024,
    SERVER_LEAST_RATE = 4096, /* bytes a second, of a body in either direction */
};

struct server {
    struct server_settings settings;
    struct service service;
    struct accounts *accounts;
    struct name_locks names;
    struct shared_trees trees;
    struct run_queue *run_queue;
    struct watch *watch;
    struct metrics metrics;
    const struct broker *owner; /* only for its cache, which any thread may use */

    atomic_uint requests;
    _Atomic uint64_t last_request_ms;
    uint64_t tokens_checked_ms; /* only the main thread uses it */
    atomic_bool draining;
};

/* One whole line on stderr, escaped. */
void server_log(const char *format, ...) PRINTF_LIKE(1, 2);
