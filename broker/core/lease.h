/* Protects a writer's content until an entry names it. Until then the content looks unused, so
 * whoever writes has a lease, which holds all that it stores or builds on. */
#pragma once

#include "artifacts/gc/sweep.h"
#include "broker/core/holds.h"

struct lease {
    const struct broker *broker;
    struct holds holds;
    struct store_guard outer;
    /* Where the store and the holds were at the last lease_keep, if there has been one. */
    bool marked;
    struct sweep_mark mark;
    off_t marked_holds;
};

#define OWNED_LEASE OWNED(lease_end) struct lease

/* Takes a zeroed lease, which must not move. */
int lease_begin(const struct broker *broker, struct lease *lease, struct error *err);
/* What has been staged so far stays, whatever comes next. */
int lease_keep(struct lease *lease, struct error *err);
/* After a failure, frees the disk of what was staged since lease_keep. This is a gc of the newer
 * rows only, so it spares whatever an entry, an intent, an image or another writer uses. If it
 * fails too, the content stays until the next gc. */
void lease_give_back(struct lease *lease);
void lease_end(struct lease *lease);
