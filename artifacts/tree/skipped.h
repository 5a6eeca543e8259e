/* Keeps the list of paths that were left out when files were copied into or out of the store, so
 * that the user can be told. Each path has a reason, such as that git ignores it or that it holds a
 * secret. */
#pragma once

#include "base/buffer.h"

#define SKIPPED_SECRET "secret"
#define SKIPPED_IGNORED "ignored"
#define SKIPPED_EXCLUDED "excluded"
#define SKIPPED_CREDENTIALS "credentials" /* the file is taken without them */
#define SKIPPED_STORE "store"
#define SKIPPED_RESERVED "reserved" /* a name or path that a root tree cannot hold */

/* A zeroed list is empty. Past 1 MiB of text, further paths are only counted, since hostile code
 * can make a million FIFOs. */
struct skipped {
    struct buffer items; /* a path, then its reason, for each */
    uint64_t count;
    uint64_t secrets; /* how many paths have the reason SKIPPED_SECRET */
};

#define OWNED_SKIPPED OWNED(skipped_free) struct skipped

void skipped_free(struct skipped *skipped);
void skipped_add(struct skipped *skipped, const char *path, const char *reason);
void skipped_append(struct skipped *skipped, const struct skipped *more);
/* Gives the next path and its reason. Start with both set to NULL. */
bool skipped_next(const struct skipped *skipped, const char **path, const char **reason);
