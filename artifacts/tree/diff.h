/* Lists the paths that were added, modified or deleted between two stored trees of files. A folder
 * that has the same digest in both trees is never opened. */
#pragma once

#include "artifacts/tree/tree.h"

enum change_kind {
    CHANGE_ADDED,
    CHANGE_MODIFIED,
    CHANGE_DELETED,
    CHANGE_KINDS,
};

/* A file has not changed if only its mtime differs. A folder is reported only if its mode differs,
 * or if it is added or deleted while empty. Otherwise only the changes inside it are reported. */
struct change {
    enum change_kind kind;
    const char *path;
    const struct tree_entry *entry;          /* as it is now; for a deletion, as it was */
    const struct tree_entry *before;         /* as it was, or NULL for an addition */
    const struct tree_entry *const *parents; /* the folders that lead to it, outermost first */
    size_t depth;                            /* the number of parents */
};

/* Returns 0 to go on, DIFF_STOP to end the walk early, or -1. */
typedef int change_visitor(void *context, const struct change *change, struct error *err);

enum {
    DIFF_STOP = 1,
};

/* Visits the changes in byte order of their paths, with a slash after each folder. `before` may be
 * NULL for an empty state. Returns what the last visit returned. */
int diff_states(struct store *store, const struct digest *before, const struct digest *after,
                change_visitor *visit, void *context, struct error *err);

const char *diff_kind_name(enum change_kind kind);
bool diff_writes_file(const struct change *change); /* whether it adds or modifies a file */
