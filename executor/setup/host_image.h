/* Lists the parts of the `host` image, the container root that is assembled from this machine's own
 * folders. The image has the system's programs and libraries, read-only, and nothing that describes
 * this machine or its users.
 *
 * Folders such as /usr are the host's own. Folders such as /etc mix public files with private ones,
 * so they come from the "snapshot", a folder in which the caller has put copies of the public
 * files. */
#pragma once

#include "base/buffer.h"

/* This folder comes from the snapshot too if the snapshot has it, and then covers the host's
 * own. */
#define HOST_IMAGE_LOCAL_ETC "/usr/local/etc"

/* The other folders that come from the snapshot if it has them, ending in NULL. */
extern const char *const host_image_snapshot_parts[];

/* Returns whether an absolute path is, or lies in, a folder that may come from the snapshot. */
bool host_image_takes_from_snapshot(const char *path);
/* Appends to a list the host's own folders that the image has. Each path is the same inside the
 * container. */
void host_image_paths(struct buffer *paths);
/* Returns whether `path` lies in such a folder. It must be absolute and have no "..". */
bool host_image_exposes(const char *path);
/* Returns whether the image has the command python3, but not python. */
bool host_image_lacks_python(void);
