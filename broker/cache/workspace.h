/* The folders of one run: its outbox, scratch corners and inbox.
 *
 * A channel's outbox is moved out of the cache for the run, and moved back only after a seal. So
 * what a dead broker or an overflowing run left is never met by another run. */
#pragma once

#include "artifacts/worktree/scan.h"
#include "broker/core/broker.h"

struct workspace {
    const struct broker *broker;
    const char *id;
    struct buffer path;
    int dir;
    int outbox;
    struct digest_text cached_as; /* the outbox's name in the cache, or empty */
    struct stat_cache index;
    struct dir_usage usage;
};

#define OWNED_WORKSPACE OWNED(workspace_remove) struct workspace

/* Takes a zeroed workspace. The caller holds the run's lock; `channel` may be empty. */
int workspace_create(struct workspace *workspace, const struct broker *broker, const char *id,
                     const char *channel, struct error *err);
/* Each makes its folder exactly the tree. */
int workspace_fill_inbox(struct workspace *workspace, const struct digest *inbox,
                         struct error *err);
int workspace_fill_outbox(struct workspace *workspace, const struct digest *state,
                          struct error *err);
/* Stores the outbox, and brings the scan's indexes. No process of the run may be left. */
int workspace_scan(struct workspace *workspace, struct scan *scan, struct digest *state,
                   struct error *err);
/* Hands the scanned outbox back to the cache, for the channel's next run. Returns whether the cache
 * may now be over its bound. */
bool workspace_keep(struct workspace *workspace, const struct digest *state, uint64_t bound);
void workspace_remove(struct workspace *workspace);
