/* Keeps the secret values that a run was given out of the store. Before any byte of a file or link
 * that the run left is stored, this module searches its path, content or target for those values.
 * What was already there before the run does not count. */
#pragma once

#include "artifacts/tree/tree.h"
#include "artifacts/worktree/stat_cache.h"

struct secret_filter {
    const struct buffer *secrets; /* see base/secret_mask.h */
    const struct digest *parent_state;
    const struct store *store; /* whose interrupt stops the search */
};

/* An entry on disk that is to be checked. `before` is the entry at the same path in the parent's
 * state, or NULL. */
struct secret_candidate {
    int dir;
    const char *name;
    const char *path;
    const struct stat *status;
    const struct tree_entry *before;
    const int *copy; /* If this is set, a file's content is read from it. */
};

/* Returns 1 if the entry's path, content or link target has a secret, unless the parent's state
 * already had that same path, content or target. `known` may be NULL. */
int secret_filter_entry(const struct secret_filter *secret_filter,
                        const struct secret_candidate *candidate, struct stat_cache *known,
                        struct error *err);
