#include "artifacts/tree/skipped.h"

#include <string.h>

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
    skipped->secrets += strcmp(reason, SKIPPED_SECRET) == 0;
    if (skipped->items.size >= MAX_LISTED_BYTES)
        return;
    buffer_append_item(&skipped->items, path);
    buffer_append_item(&skipped->items, reason);
}

void skipped_append(struct skipped *skipped, const struct skipped *more)
{
    uint64_t count = skipped->count + more->count;
    uint64_t secrets = skipped->secrets + more->secrets;
    for (const char *path = NULL, *reason = NULL; skipped_next(more, &path, &reason);)
        skipped_add(skipped, path, reason);
    skipped->count = count;
    skipped->secrets = secrets;
    skipped->items.failed |= more->items.failed;
}

bool skipped_next(const struct skipped *skipped, const char **path, const char **reason)
{
    *path = buffer_next_item(&skipped->items, *reason);
    *reason = *path ? buffer_next_item(&skipped->items, *path) : NULL;
    return *reason;
}
