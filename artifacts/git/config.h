/* Reads git's configuration files, to learn which global ignore file applies to a repository,
 * whether case is ignored, and which files hold its settings and so may hold credentials. libgit2
 * parses each file, but this module follows the includes, so that git/file.h can refuse any file
 * that is a FIFO, a device or too large. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

/* `name` is SECTION.KEY or SECTION.SUBSECTION.KEY, with the section and the key in lower case.
 * `value` is NULL for a key that has no "=". */
typedef int gitconfig_visitor(void *context, const char *name, const char *value,
                              struct error *err);

/* Visits the settings of one file in order. An include is a setting like any other. */
int gitconfig_parse(const struct buffer *text, gitconfig_visitor *visit, void *context,
                    struct error *err);

/* The settings that Outseal needs from the configuration of one repository. */
struct gitconfig {
    struct buffer excludes_file; /* core.excludesFile, or git's default for it */
    bool ignores_case;           /* core.ignoreCase */
};

void gitconfig_free(struct gitconfig *config);

/* Reads the system's files, the user's and the repository's into a zeroed `config`. `common_dir`
 * differs from `git_dir` in a linked work tree. The `struct stat` of each of the repository's
 * files, and of each file that those include under any condition, is appended to `files`. */
int gitconfig_load(int git_dir, int common_dir, struct gitconfig *config, struct buffer *files,
                   struct error *err);
