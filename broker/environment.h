/* The variables of a run: the image's, then the caller's NAME=VALUE pairs, and nothing inherited.
 */
#pragma once

#include "base/buffer.h"

/* Both are lists of strings. Of two values for one name, the later wins. */
int environment_build(const struct buffer *given, struct buffer *all, struct error *err);
