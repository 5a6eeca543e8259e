/* Limits the size of the store's cache/ folder, and frees disk space when the disk is nearly full,
 * by evicting the least recently used items first. Between runs, the cache holds unpacked images,
 * and working copies of the files that each channel (a named series of runs) keeps.
 *
 * Each item has a "note", a small file that records its size, the digest of its stored tree and its
 * last use, so that eviction does not have to walk any folder. Nothing here reports an error,
 * because the cache only saves time. */
#pragma once

#include <stdatomic.h>

#include "base/os/dir.h"
#include "broker/core/broker.h"

/* A note that is written with this bound makes its next use call for a trim. */
#define CACHE_UNCHECKED UINT64_MAX

/* Both functions write a note, and return whether the cache may now be over `bound`, given that it
 * was within the bound before. A run that changes little therefore need not look at every
 * channel. */
bool cache_note(int dir, const char *name, const struct dir_usage *usage, const struct digest *tree,
                uint64_t bound);
bool cache_note_use(int dir, const char *name, uint64_t bound); /* keeps the size and tree */

/* Evicts what no run is using until the rest is within `bound`, and returns the bytes removed. If
 * `kept` is not NULL, every working copy whose tree is not in `kept` is evicted too. */
uint64_t cache_trim(const struct broker *broker, uint64_t bound, const struct digest_set *kept);

/* Evicts what no run is using, oldest first, until the disk has `bytes` free above its reserve.
 * Returns whether anything was evicted. Any thread may call this function. */
bool cache_make_room(const struct broker *broker, uint64_t bytes);
/* Evicts as cache_make_room does, until `bytes` more are free than now. */
bool cache_free_disk(const struct broker *broker, uint64_t bytes);
/* Makes room ahead of a writer, which calls this before each file or chunk with a `countdown` that
 * starts at zero. The disk is measured only as often as it could have filled. Returns false if the
 * disk is below its reserve even so. */
bool cache_watch_room(const struct broker *broker, atomic_uint *countdown);
