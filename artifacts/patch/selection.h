/* Chooses which of the differences between two stored trees of files may leave Outseal for the
 * user's own folder. Writing a patch and applying a change both use this one choice, so what the
 * user has reviewed is what is applied.
 *
 * As in git, a change is to a file or a link, and the only mode is whether a file is executable. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "artifacts/tree/tree.h"

/* Applying a change keeps its new files in this folder until they are all written. */
#define PATCH_STAGING ".outseal-apply"

struct patch {
    struct store *store;
    struct digest before; /* These two are the folders to compare. */
    struct digest after;
    struct digest state; /* The folder `after` is in this tree, whose .gitignore files apply. */
    const char *folder;  /* This is the path of `after` in `state`, which may be empty. */
    bool takes_ignored;
    struct skipped *left_out; /* This gets the paths that are not chosen, with their reasons. */
};

/* Either entry may be NULL, and neither is a folder. */
struct patch_change {
    const char *path;
    const struct tree_entry *before;
    const struct tree_entry *after;
};

typedef int patch_visitor(void *context, const struct patch_change *change, struct error *err);

/* Visits the chosen changes in byte order of their paths. */
int patch_select(const struct patch *patch, patch_visitor *visit, void *context, struct error *err);

bool patch_is_executable(const struct tree_entry *entry);
/* Compares two files or links as git would. Either may be NULL. */
bool patch_is_same(const struct tree_entry *a, const struct tree_entry *b);
