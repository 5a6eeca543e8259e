/* Prepares the host's files and folders that a container may read. Each is first "staged", which
 * means mounted beneath the folder that the host has for this container, where the engine then
 * finds it.
 *
 * A file is staged as a bind mount, but a folder is staged as a read-only overlay file system. A
 * read-only bind of a folder would still let the code connect to a socket or write to a FIFO in the
 * folder, and so reach the program at the other end. Through an overlay those files are different
 * inodes, on which nothing listens. An overlay with no upper layer needs two lower layers, so the
 * second is an empty folder.
 *
 * An image is staged too. If earlier runs have changed the image, their changes are a layer of an
 * overlay on the image. If this run may also write to the image (--writable-root), those changes
 * are the overlay's upper layer. */
#pragma once

#include "executor/engine.h"

#define HOST_MOUNTS_ROOT "root" /* where an image is staged, beneath the container's folder */
#define HOST_MOUNTS_ADVICE "copy the files in with -i NAME=PATH"

/* The place where a mount is staged, relative to the container's folder. */
struct mount_point {
    char name[32];
};

struct mount_point host_mounts_point(const struct buffer *mounts, const struct host_mount *mount);

/* Returns whether `status` describes the same file that the broker checked for this mount. */
bool host_mounts_is_same(const struct host_mount *mount, const struct stat *status);
/* Makes an empty file or folder at `path` beneath `dir`, along with its parents, unless it exists.
 * Fails with errno set. */
bool host_mounts_make_path(int dir, const char *path, bool is_folder);

/* Makes the mount points. Refuses a mount whose target in the image is a link, or is a file where a
 * folder is needed or the reverse. Refuses a writable root on a file system that cannot hold an
 * overlay. */
int host_mounts_make_points(const struct container_spec *spec, struct error *err);
/* Stages the image and the mounts, or exits. The caller is a forked child in its own mount
 * namespace, whose working directory is the container's folder. */
void host_mounts_stage(const struct container_spec *spec, int error_fd);
/* Mounts a writable overlay at `point` for the same child, or fails with errno set. `lower` may
 * list several folders. No path may hold a comma, and `upper` and `work` must be on one mount. */
bool host_mounts_stage_writable(const char *lower, const char *upper, const char *work,
                                const char *point);
/* Returns advice if a child's `output` says that host_mounts_stage failed, and otherwise NULL. */
const char *host_mounts_find_advice(const char *output);
