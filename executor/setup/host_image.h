/* Lists what the `host` image contains: the system's programs and libraries, read-only, and nothing
 * that describes this machine or its users. */
#pragma once

#include "base/buffer.h"

/* Appends the image's paths to a list of strings. Each path is the same inside the container. */
void host_image_paths(struct buffer *paths);
/* Returns whether a container could see `path`, which must be absolute and have no "..". */
bool host_image_exposes(const char *path);
