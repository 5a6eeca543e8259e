/* Makes the mount points for host files that are mounted inside the container's home folder,
 * /home/sandbox, and removes them afterwards. Such mounts occur when the host has a /home/sandbox
 * of its own.
 *
 * The home folder holds whatever the code of earlier runs wrote. If the container engine made such
 * a mount point itself, it would follow that code's symbolic links, and would leave the mount point
 * behind to be saved with the run's files. */
#pragma once

#include "executor/engine.h"

/* Makes each missing mount point and its parents, and lists them in `made`. Refuses a mount that
 * would cover home, or that a file or link in home is in the way of. */
int mounts_in_home_prepare(const struct container_spec *spec, struct buffer *made,
                           struct error *err);
/* Removes the listed files and folders that are still empty, and frees the list. No process of the
 * container may be left. */
void mounts_in_home_clean_up(const struct container_spec *spec, struct buffer *made);
