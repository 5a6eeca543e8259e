/* Decides which entries of an outbox hold a secret, before any byte of them is stored. */
#pragma once

#include "artifacts/tree/tree.h"
#include "artifacts/worktree/stat_cache.h"

struct secret_filter {
    const struct buffer *secrets; /* see mask.h */
    const struct digest *parent_state;
    const struct store *store; /* whose interrupt stops the search */
};

/* An entry on disk, and what the parent's state has in its place, or NULL. */
struct suspect {
    int dir;
    const char *name;
    const char *path;
    const struct stat *status;
    const struct tree_entry *before;
};

/* Returns 1 if its path, content or target has a secret that the parent's did not have already. */
int secret_filter_entry(const struct secret_filter *secret_filter, const struct suspect *suspect,
                        struct stat_cache *known, struct error *err);
