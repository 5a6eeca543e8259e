/* Opens and names the parts of the store's cache/ folder, and makes temporary files there. Nothing
 * in the cache is trusted, and the whole folder may be deleted between runs.
 *
 *   runs/ID/               the workspace of a live run
 *   cancel/ID              the FIFO through which another process can cancel that run
 *   channels/HASH          a channel's outbox, home or root, between runs
 *   channels/HASH.index    the digests of the files in that folder
 *   channels/HASH.note     the size and last use of that folder, for eviction
 *   images/TREE/           an unpacked image */
#pragma once

#include "broker/core/broker.h"

#define CACHE_RUNS "runs"
#define CACHE_CANCEL "cancel"
#define CACHE_CHANNELS "channels"
#define CACHE_IMAGES "images"

#define CACHE_INDEX_ENDING ".index"
#define CACHE_NOTE_ENDING ".note"

struct cache_name {
    char text[NAME_MAX + 1];
};

struct cache_name cache_name(const char *hash, const char *ending);

/* Opens the named folder of the cache, or the cache itself if `part` is NULL. A folder that is
 * missing is created. */
int cache_open(const struct broker *broker, const char *part, struct error *err);
/* Returns an empty file on the store's disk, which may have far more room than $TMPDIR. The file
 * has no name, so it disappears when it is closed. */
int cache_open_temporary(const struct broker *broker, struct error *err);
