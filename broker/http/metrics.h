/* Counts requests and runs for the Prometheus route. No label has a value that a caller can
 * choose. */
#pragma once

#include <stdatomic.h>

#include "broker/http/routes.h"

enum {
    METRICS_STATUSES = 600,
    METRICS_OUTCOMES = 9,
    METRICS_BUCKETS = 10,
};

/* The counters start zeroed. */
struct metrics {
    _Atomic uint64_t requests[ROUTES_MAX + 1][METRICS_STATUSES];
    _Atomic uint64_t runs[METRICS_OUTCOMES];
    _Atomic uint64_t run_buckets[METRICS_BUCKETS];
    _Atomic uint64_t run_ms;
};

/* `route` is NULL if no route matched, and `status` is 0 if no reply was sent. */
void metrics_count_request(struct metrics *metrics, const struct route *route, unsigned status);
void metrics_count_run(struct metrics *metrics, const char *status, uint64_t ms);
