/* The list of what was left out of a state, and why. */
#pragma once

#include "base/buffer.h"

#define SKIPPED_SECRET "secret"
#define SKIPPED_IGNORED "ignored"
#define SKIPPED_CREDENTIALS "credentials" /* the file is taken without them */
#define SKIPPED_STORE "store"

/* Zeroed is empty. Past 1 MiB it only counts, since code can make a million FIFOs. */
struct skipped {
    struct buffer items; /* a path, then its reason, for each */
    uint64_t count;
    uint64_t secrets; /* how many of those have the reason SKIPPED_SECRET */
};

#define OWNED_SKIPPED OWNED(skipped_free) struct skipped

void skipped_free(struct skipped *skipped);
void skipped_add(struct skipped *skipped, const char *path, const char *reason);
void skipped_append(struct skipped *skipped, const struct skipped *more);
/* Steps through the list. Start with both NULL. */
bool skipped_next(const struct skipped *skipped, const char **path, const char **reason);
