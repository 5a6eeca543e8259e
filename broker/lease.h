/* Staged content looks unused until an entry names it. So whoever stages holds the lease, shared,
 * until that entry is committed, and nothing is deleted from a store without holding it alone. */
#pragma once

#include "artifacts/content.h"
#include "broker/broker.h"

struct lease {
    struct store *store;
    int lock;
    struct content_mark mark;
};

#define OWNED_LEASE OWNED(lease_end) struct lease

/* Takes a zeroed lease. */
int lease_begin(const struct broker *broker, struct lease *lease, struct error *err);
/* What has been staged so far stays, whatever comes next. */
int lease_keep(struct lease *lease, struct error *err);
/* After a failure: frees the disk of what was staged since, unless another writer may be counting
 * on it. `intent` is the id of the holder's own, if it has one. */
void lease_give_back(struct lease *lease, const char *intent);
void lease_end(struct lease *lease);
