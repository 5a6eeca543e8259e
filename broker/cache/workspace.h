/* Makes and removes a run's workspace, which is the folder that holds its outbox, inbox, /tmp and
 * /dev/shm.
 *
 * Between runs, a channel's outbox is kept in the cache. It is moved into the workspace for a run,
 * and is moved back only after its files have been stored as that run's result. So if the broker
 * dies or the run exceeds its disk quota, no later run sees the files that were left behind. */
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

/* Makes the folders, and moves in the channel's cached outbox if there is one. The caller holds the
 * run's lock. `channel` may be empty. */
int workspace_create(struct workspace *workspace, const struct broker *broker, const char *id,
                     const char *channel, struct error *err);
/* Each of these functions makes its folder exactly equal to the given tree. */
int workspace_fill_inbox(struct workspace *workspace, const struct digest *inbox,
                         struct error *err);
int workspace_fill_outbox(struct workspace *workspace, const struct digest *state,
                          struct error *err);
/* Stores the outbox as a tree, and sets the stat caches of `scan` itself. No process of the run may
 * be left. */
int workspace_scan(struct workspace *workspace, struct scan *scan, struct digest *state,
                   struct error *err);
/* Moves the scanned outbox back into the cache, for the channel's next run. Returns whether the
 * cache may now be over its bound. */
bool workspace_keep(struct workspace *workspace, const struct digest *state, uint64_t bound);
void workspace_remove(struct workspace *workspace);
