/* Tells a model which files a step changed, in a bounded list with links and pictures.
 *
 * What is in .git or in a cache is only counted. Any other folder first gets a share of the list,
 * and then whatever room is left, so that one folder of generated files cannot hide the other
 * changes. */
#pragma once

#include "broker/mcp/tools.h"

/* Sets the answer's `changes` and `more_changes` to what differs from the state `before`. Only a
 * run gets links and pictures. */
int tool_changes_add(struct tool_use *use, const struct digest *before, const struct entry *entry,
                     struct error *err);
