/* Content looks unused until an entry names it. So whoever writes has a lease until that entry is
 * committed, which pins all that it stores or builds on. */
#pragma once

#include "artifacts/sweep.h"
#include "broker/pins.h"

struct lease {
    struct store *store;
    int lock;
    struct sweep_mark mark;
    struct pins pins;
    struct store_guard outer;
};

#define OWNED_LEASE OWNED(lease_end) struct lease

/* Takes a zeroed lease, which must not move. */
int lease_begin(const struct broker *broker, struct lease *lease, struct error *err);
/* What has been staged so far stays, whatever comes next. */
int lease_keep(struct lease *lease, struct error *err);
/* After a failure: frees the disk of what was staged since, unless another writer may be counting
 * on it. `intent` is the id of the holder's own, if it has one. */
void lease_give_back(struct lease *lease, const char *intent);
void lease_end(struct lease *lease);
