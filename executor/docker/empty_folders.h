/* Finds out which of a run's kept folders (executor/setup/kept_folders.h) a daemon can provide.
 *
 * A daemon cannot lay an overlay over a folder of its image, and a plain mount would hide the
 * image's files. So only a folder without files is kept. The daemon shows an image's files only in
 * a container, so one is made for the purpose, and is removed without having started. */
#pragma once

#include "executor/docker/create_request.h"

/* Appends each kept folder that has no files in the image, and is in no other mount's way. */
int empty_folders_find(struct docker_plan *plan, const struct container_spec *spec,
                       struct buffer *found, struct error *err);
