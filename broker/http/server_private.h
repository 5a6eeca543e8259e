/* What the threads of a server share. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "broker/http/metrics.h"
#include "broker/http/server.h"
#include "broker/service/service.h"

enum {
    SERVER_MAX_CONNECTIONS = 1024,
    SERVER_MAX_LONG = 64,     /* requests that may hold a store's handle for as long as they like */
    SERVER_MAX_BRIEF = 8,     /* and the others, which wait for a turn */
    SERVER_LEAST_RATE = 4096, /* bytes a second, of a body in either direction */
};

struct server {
    struct server_settings settings;
    struct service service;
    struct errands *errands;
    struct watch *watch;
    struct metrics metrics;
    const struct broker *owner; /* only for its cache, which any thread may use */

    sem_t brief;
    atomic_uint long_requests;
    atomic_uint requests;
    _Atomic uint64_t last_request_ms;
    atomic_bool draining;
};

/* One whole line on stderr, escaped. */
void server_log(const char *format, ...) PRINTF_LIKE(1, 2);
