/* Prints a patch to a terminal in colour. Control characters in the patch are escaped, so that a
 * file's content cannot hide or change what the user is reviewing. */
#pragma once

#include "base/io.h"

/* Writes to stdout, in colour unless $NO_COLOR or $TERM rules that out. Each write must be the
 * whole part of a patch that is about one path. */
struct sink patch_colours_sink(void);
