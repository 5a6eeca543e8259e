/* Reads one file of a daemon's image, through the archive that the daemon makes of a container. */
#pragma once

#include "executor/engine.h"

/* This function is `engine.read_image_file`. */
bool docker_read_image_file(struct container_plan *plan, const char *path, size_t most,
                            struct buffer *content);
