/* Reads the rules of one ignore file, such as a .gitignore, and matches paths against them. */
#pragma once

#include "base/buffer.h"

/* A zeroed struct has no rules. */
struct gitignore {
    /* Each rule is an item: its flags as one letter, and then its pattern. */
    struct buffer rules;
    bool ignores_case;
};

void gitignore_free(struct gitignore *file);
/* Appends the rules of the file at `path`, which need not exist. Set `ignores_case` first. */
int gitignore_read(struct gitignore *file, int dir, const char *path, struct error *err);
/* Does the same for a file's content. */
int gitignore_parse(struct gitignore *file, const struct buffer *text, struct error *err);
/* Changes `ignored` if a rule matches `path` itself, whatever matches the folders above it. `path`
 * is relative to the file's folder, and ends in a slash if it is a folder. */
int gitignore_apply(struct gitignore *file, const char *path, bool *ignored, struct error *err);
