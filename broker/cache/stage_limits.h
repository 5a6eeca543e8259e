/* Bounds the work that Outseal itself does for a run, outside the container. A "stage" is one piece
 * of that work, such as storing the inputs, restoring the run's files or storing its results.
 * During a stage, operations on the store fail once the run is cancelled or out of time, and unused
 * cache is evicted before the disk fills. */
#pragma once

#include <stdatomic.h>

#include "broker/core/broker.h"

struct stage_limits {
    int cancel_fd;      /* or -1 */
    uint64_t grace_ms;  /* how long the work may go on after a cancel */
    uint64_t time_ms;   /* how long the work may take, or 0 for no limit */
    const char *cure;   /* the advice for work that took too long */
    bool keeps_reserve; /* whether the work fails at the disk's reserve */
};

struct stage {
    const struct broker *broker;
    struct stage_limits limits;
    uint64_t began_ms;
    _Atomic uint64_t polled_ms;
    _Atomic uint64_t cancelled_ms; /* or 0 */
    atomic_uint room_countdown;
};

#define OWNED_STAGE OWNED(stage_end) struct stage

/* The struct must not move until stage_end, and stages do not nest. */
void stage_begin(struct stage *stage, const struct broker *broker, struct stage_limits limits);
void stage_end(struct stage *stage);
