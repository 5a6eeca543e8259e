/* Host folders for a job to read. A read-only bind would let it connect to a socket or write to a
 * FIFO in one, and so reach whatever serves them. Through an overlay they are other inodes, which
 * nothing serves. An overlay with no upper layer needs two lower ones, so the second is empty. */
#pragma once

#include "executor/engine.h"

#define MOUNTS_ROOT "root" /* where an image is staged, beneath the job's folder */
#define MOUNTS_CURE "copy the files in with -i NAME=PATH"

/* Where a mount is staged, beneath the job's folder. */
struct mount_point {
    char name[32];
};

struct mount_point mounts_point(const struct buffer *mounts, const struct job_mount *mount);

bool mounts_is_same(const struct job_mount *mount, const struct stat *status);
/* Makes an empty file or folder at `path` beneath `dir`, unless it is there. Fails with errno set.
 */
bool mounts_make_path(int dir, const char *path, bool is_folder);

/* Refuses a mount whose place in the job's image is a link, or of the other kind. */
int mounts_make_points(const struct container_spec *spec, struct error *err);
/* For a forked child in a mount namespace of its own, whose working directory is the job's. */
void mounts_stage(const struct container_spec *spec, int error_fd);
/* The cure, if what a child `output` is that it could not do that, or NULL. */
const char *mounts_find_cure(const char *output);
