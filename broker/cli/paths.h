/* Expands a leading "~/" in the paths that are given in flags and environment variables. If a flag
 * that takes a small file is given a pipe, the pipe is copied into memory, so that it can be read
 * more than once. Both are done here so that no command has to handle these cases itself. */
#pragma once

#include "broker/cli/command.h"

/* Appends a flag's value. If the flag takes a path or a unix: address, a leading "~/" is expanded.
 * If it takes a small file and is given a pipe, as by <(command), the pipe is read here once, and
 * the value becomes the path of a copy in memory that can be read any number of times. */
int paths_append_value(struct buffer *to, const struct flag *flag, const char *value,
                       struct error *err);
/* Appends a path or a unix: address, with a leading "~/" expanded. */
int paths_expand(struct buffer *to, const char *value, struct error *err);
/* Expands, in place, each environment variable that Outseal reads a path from. */
int paths_expand_variables(struct error *err);
