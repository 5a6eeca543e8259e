/* The variables of a run: the image's, then the caller's NAME=VALUE pairs,
 * and nothing inherited. */
#pragma once

#include "base/buffer.h"

/* Both are lists of strings. Of two values for one name, the later wins. Without
 * `with_image`, `given` is the whole of an environment that was built before. */
int environment_build(const struct buffer *given, bool with_image, struct buffer *all,
                      struct error *err);
/* Whether every run has this NAME=VALUE unless it is told otherwise. */
bool environment_is_usual(const char *variable);
