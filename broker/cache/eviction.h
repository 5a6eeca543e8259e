/* The bound on what cache/ holds between runs: channels' outboxes and unpacked images. Those used
 * longest ago go first. Each has a note of its size and its tree, so that none has to be walked.
 * Nothing here can fail, since the cache only saves time. */
#pragma once

#include <stdatomic.h>

#include "base/os/dir.h"
#include "broker/core/broker.h"

#define CACHE_UNCHECKED UINT64_MAX /* as a bound: the next use of that note calls for a trim */

/* Both return whether the cache may now be over `bound`, if it was within it before. So a run that
 * changes little does not pay for looking at every channel. */
bool cache_note(int dir, const char *name, const struct dir_usage *usage, const struct digest *tree,
                uint64_t bound);
bool cache_note_use(int dir, const char *name, uint64_t bound); /* of the same size and tree */

/* Removes what no run is using until the rest is within `bound`, and returns the bytes removed. If
 * there are `kept` trees, an outbox that holds any other goes too. */
uint64_t cache_trim(const struct broker *broker, uint64_t bound, const struct digest_set *kept);

/* Removes what no run is using, oldest first, until the disk has `bytes` free above its reserve.
 * Returns whether anything was removed. Any thread may call it. */
bool cache_make_room(const struct broker *broker, uint64_t bytes);
/* The same, until `bytes` more are free than now. */
bool cache_free_disk(const struct broker *broker, uint64_t bytes);
/* Makes room ahead of a writer, which calls this before each file or chunk with a `countdown` that
 * starts at zero. The disk is measured only as often as it could have filled. Returns false if the
 * disk is below its reserve even so. */
bool cache_watch_room(const struct broker *broker, atomic_uint *countdown);
