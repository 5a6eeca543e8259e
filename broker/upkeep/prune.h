/* Releases old entries under one signed entry, and then deletes the content that only they used.
 *
 * Invariants:
 *  - A head is never released, and an entry that is not one never becomes one.
 *  - Nothing is deleted before that entry is durable. If the deletion is cut short, the next prune
 *    or gc finishes it. */
#pragma once

#include "broker/core/broker.h"

/* An entry is released only if all three allow it. */
struct prune_request {
    const struct buffer *channels; /* a list of strings; empty for all, and for entries on none */
    uint64_t keep;                 /* so many of each channel's newest entries, and of its heads */
    struct timestamp before;       /* or empty */
    bool rehearsal;
};

struct pruning {
    struct buffer released; /* a `struct entry_link` for each, newest first */
    struct entry entry;     /* none if nothing was released */
    uint64_t bytes;
};

#define OWNED_PRUNING OWNED(pruning_free) struct pruning

void pruning_free(struct pruning *pruning);
int prune_store(const struct broker *broker, const struct prune_request *request,
                struct pruning *result, struct error *err);
