/* The store's cache/ folder. Nothing in it is trusted, and it may be deleted between runs.
 *
 *   runs/ID/               the workspace of a live run
 *   channels/HASH          a channel's outbox, between runs
 *   channels/HASH.index    the digests of its files
 *   channels/HASH.note     see eviction.h
 *   images/TREE/           see images/unpacked.h */
#pragma once

#include "broker/core/broker.h"

#define CACHE_RUNS "runs"
#define CACHE_CHANNELS "channels"
#define CACHE_IMAGES "images"

#define CACHE_INDEX_ENDING ".index"
#define CACHE_NOTE_ENDING ".note"

struct cache_name {
    char text[NAME_MAX + 1];
};

struct cache_name cache_name(const char *hash, const char *ending);

/* Opens a folder of the cache, or for NULL the cache itself, making it if need be. */
int cache_open(const struct broker *broker, const char *part, struct error *err);
/* An empty file on the store's disk. It has no name, so nothing is left of it once it is closed. */
int cache_open_spare(const struct broker *broker, struct error *err);
