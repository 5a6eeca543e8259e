/* The store's cache/ folder. Nothing in it is trusted, and it may be deleted between runs.
 *
 *   locks                  see lock.h
 *   runs/ID/               the workspace of a live run
 *   channels/HASH          a channel's outbox, between runs
 *   channels/HASH.index    the digests of its files */
#pragma once

#include "broker/broker.h"

#define CACHE_RUNS "runs"
#define CACHE_CHANNELS "channels"

/* Opens a folder of the cache, or for NULL the cache itself, making it if need be. */
int cache_open(const struct broker *broker, const char *part, struct error *err);
