/* Finds the user's home folder, and expands "~/" in paths that no shell has expanded: those in the
 * middle of a word, such as --store=~/x, and those from a configuration file. */
#pragma once

#include "base/buffer.h"

/* Appends `path`, with the home folder in place of a "~" that is the path's whole first name. The
 * home folder is $HOME, or else the account's. Fails if one is needed and there is none. */
int home_expand(struct buffer *to, const char *path, struct error *err);
