/* Counters for Prometheus. None has a label that a caller could choose. */
#pragma once

#include <stdatomic.h>

#include "broker/http/routes.h"

enum {
    METRICS_STATUSES = 600,
    METRICS_OUTCOMES = 9,
    METRICS_BUCKETS = 10,
};

/* Zeroed is none. */
struct metrics {
    _Atomic uint64_t requests[ROUTES_MAX + 1][METRICS_STATUSES];
    _Atomic uint64_t runs[METRICS_OUTCOMES];
    _Atomic uint64_t run_buckets[METRICS_BUCKETS];
    _Atomic uint64_t run_ms;
};

/* `route` is NULL if none fitted, and `status` 0 if there was no answer. */
void metrics_count_request(struct metrics *metrics, const struct route *route, unsigned status);
void metrics_count_run(struct metrics *metrics, const char *status, uint64_t ms);
