/* The `host` image: the system's programs and libraries, read-only, and nothing that describes this
 * machine or its users. */
#pragma once

#include "base/buffer.h"

/* Adds the host's paths that a container sees, at the same place, to a list of strings. */
void host_image_paths(struct buffer *paths);
/* Whether a container could see `path`, which is whole and has no "..". */
bool host_image_exposes(const char *path);
