/* gc: deletes the content that nothing uses, and gives its space back to the file system. When it
 * succeeds, no file of the store holds what was pruned before it began. */
#pragma once

#include "broker/core/broker.h"

struct collection {
    uint64_t content_bytes; /* deleted now; a prune deletes its own */
    uint64_t cache_bytes;
    uint64_t size_before; /* of the database */
    uint64_t size;
};

/* Fills a zeroed collection. */
int collect_garbage(const struct broker *broker, bool drop_cache, struct collection *result,
                    struct error *err);
