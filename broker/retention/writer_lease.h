/* Protects the content that a process is writing to the store until a signed record refers to it.
 * Until then the content looks unused to garbage collection. So every writer takes a lease, which
 * marks everything that the writer stores or builds on as in use (see content_holds.h). After a
 * failure, the lease can also free what the writer had stored. */
#pragma once

#include "artifacts/gc/sweep.h"
#include "broker/retention/content_holds.h"

struct lease {
    const struct broker *broker;
    struct holds holds;
    struct store_guard outer;
    /* These fields record where the store and the holds were at the last savepoint, if there was
     * one. */
    bool marked;
    struct sweep_watermark mark;
    off_t marked_holds;
};

#define OWNED_LEASE OWNED(lease_end) struct lease

/* Starts a lease, and sets its first savepoint. The lease must be zeroed, and must not move. */
int lease_begin(const struct broker *broker, struct lease *lease, struct error *err);
/* Sets a savepoint. What has been staged so far survives a later lease_roll_back. */
int lease_savepoint(struct lease *lease, struct error *err);
/* After a failure, frees the disk space of what was staged since the last savepoint. This is a gc
 * of the newer rows only, so it spares whatever an entry, an intent, an image or another writer
 * uses. If the gc fails too, the content stays until the next gc. */
void lease_roll_back(struct lease *lease);
void lease_end(struct lease *lease);
