/* Prints a patch to a terminal in colour. Control characters in the patch are escaped, so that a
 * file's content cannot hide or change what the user is reviewing. */
#pragma once

#include "base/io.h"

/* Returns whether stdout is a terminal, and neither $NO_COLOR nor $TERM rules colour out. */
bool patch_colours_are_wanted(void);
/* Each write must be the whole part of a patch that is about one path. */
struct sink patch_colours_sink(void);
