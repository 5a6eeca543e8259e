/* Implements `outseal gc`, which deletes the stored content that nothing uses, trims the cache, and
 * returns the space to the file system. After a successful collection, no file of the store holds
 * content that `outseal prune` gave up before the collection began. */
#pragma once

#include "broker/core/broker.h"

struct gc_result {
    uint64_t content_bytes; /* deleted by this collection, and not by earlier prunes */
    uint64_t cache_bytes;
    uint64_t size_before; /* the database's size before the collection */
    uint64_t size;
};

/* `result` must be zeroed. */
int collect_garbage(const struct broker *broker, bool drop_cache, struct gc_result *result,
                    struct error *err);
