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

void skipped_append(struct skipped *skipped, const struct skipped *more)
{
    uint64_t count = skipped->count + more->count;
    for (const char *path = NULL, *reason = NULL; skipped_next(more, &path, &reason);)
        skipped_add(skipped, path, reason);
    skipped->count = count;
    skipped->items.failed |= more->items.failed;
}

bool skipped_next(const struct skipped *skipped, const char **path, const char **reason)
{
    *path = buffer_next_item(&skipped->items, *reason);
    *reason = *path ? buffer_next_item(&skipped->items, *path) : NULL;
    return *reason;
}
