/* The rules of one ignore file, such as a .gitignore, matched by libgit2. */
#pragma once

#include "base/buffer.h"

/* Zeroed has no rules. */
struct gitignore {
    struct buffer rules;
    bool ignores_case;
    /* Made when first needed: one for paths that earlier files keep, and one for those that they
     * ignore. */
    struct git_repository *matchers[2];
};

void gitignore_free(struct gitignore *file);
/* Appends the rules of the file at `path`, which need not exist. Set `ignores_case` first. */
int gitignore_read(struct gitignore *file, int dir, const char *path, struct error *err);
/* Changes `ignored` if a rule matches `path` itself, whatever matches the folders above it. `path`
 * is relative to the file's folder, and ends in a slash if it is a folder. */
int gitignore_apply(struct gitignore *file, const char *path, bool *ignored, struct error *err);
