#include "artifacts/skipped.h"

enum {
    MAX_LISTED_BYTES = 1024 * 1024,
};

void skipped_free(struct skipped *skipped)
{
    buffer_free(&skipped->items);
}

void skipped_add(struct skipped *skipped, const char *path, const char *reason)
{
    skipped->count++;
    if (skipped->items.size >= MAX_LISTED_BYTES)
        return;
    buffer_append_item(&skipped->items, path);
    buffer_append_item(&skipped->items, reason);
}

bool skipped_next(const struct skipped *skipped, const char **path, const char **reason)
{
    *path = buffer_next_item(&skipped->items, *reason);
    *reason = *path ? buffer_next_item(&skipped->items, *path) : NULL;
    return *reason;
}
