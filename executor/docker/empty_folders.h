/* Finds out which of a run's overlaid folders a Docker daemon can provide. An overlaid folder is a
 * folder of a read-only image that is made writable, and whose changes are saved (see
 * executor/setup/overlaid_folders.h).
 *
 * A daemon cannot lay an overlay over a folder of its image, and a plain mount would hide the
 * image's files. So only a folder without files can be an overlaid folder. The daemon shows an
 * image's files only in a container, so this module creates a container to look in, and removes it
 * without starting it. */
#pragma once

#include "executor/docker/create_request.h"

/* Appends each overlaid folder that has no files in the image, and is in no other mount's way. */
int empty_folders_find(struct docker_plan *plan, const struct container_spec *spec,
                       struct buffer *found, struct error *err);
