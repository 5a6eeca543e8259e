/* Bounds the work that the broker itself does for a run: storing and unpacking its inputs,
 * restoring its outbox, and sealing. While a stage lasts, work on the store fails once the run is
 * cancelled or out of time, and idle cache is evicted before the disk fills. */
#pragma once

#include <stdatomic.h>

#include "broker/core/broker.h"

struct stage_limits {
    int cancel_fd;      /* or -1 */
    uint64_t grace_ms;  /* how long the work may go on after a cancel */
    uint64_t time_ms;   /* how long it may take, or 0 for any time */
    const char *cure;   /* for work that took longer */
    bool keeps_reserve; /* it stops at the disk's reserve */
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

/* The stage must not move, and stages do not nest. */
void stage_begin(struct stage *stage, const struct broker *broker, struct stage_limits limits);
void stage_end(struct stage *stage);
