/* Frees the space that old entries, the signed records of steps, use for their files. A prune first
 * adds a signed entry to the log that lists the old entries, which are then said to be released. It
 * then deletes the content that only released entries used. The released entries themselves stay in
 * the log.
 *
 * Invariants:
 *  - A channel's head, the entry whose files the next run starts with, is never released. A
 *    released entry cannot become a head later, because only a new entry can become one.
 *  - Nothing is deleted before the prune entry is durable. If the deletion is interrupted, the next
 *    prune or gc finishes it. */
#pragma once

#include "broker/core/broker.h"

/* An entry is released only if `channels`, `keep` and `before` all allow it. */
struct prune_request {
    /* This is a list of channel names. An empty list selects every entry, even those on no
     * channel. */
    const struct buffer *channels;
    /* Each channel keeps this many of its newest entries, and this many of its newest heads. */
    uint64_t keep;
    struct timestamp before; /* or empty */
    bool dry_run;
};

struct prune_result {
    struct buffer released; /* a `struct entry_link` for each, newest first */
    struct entry entry;     /* zeroed if nothing was released */
    uint64_t bytes;
};

#define OWNED_PRUNE_RESULT OWNED(prune_result_free) struct prune_result

void prune_result_free(struct prune_result *pruning);
int prune_store(const struct broker *broker, const struct prune_request *request,
                struct prune_result *result, struct error *err);
