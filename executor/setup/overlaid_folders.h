/* Makes some folders of a read-only image writable, and keeps their changes in the run's home.
 *
 * An overlaid folder, such as /go, is an overlay whose upper layer is /home/sandbox/.image/go. If
 * the image has a home of its own, /home/sandbox is an overlay on that folder too, so the run sees
 * the packages and settings of the image's user. Where the image's home is also an overlaid folder,
 * both paths show the same files.
 *
 * A run does not depend on these overlays. Where the host cannot make one, a folder without files
 * is replaced by its upper layer, and any other folder stays as the image has it. */
#pragma once

#include "executor/engine.h"

#define OVERLAID_FOLDERS_NAME ".image" /* the folder of home that has the upper layers */
#define OVERLAID_FOLDERS_UPPERS WORKSPACE_HOME "/" OVERLAID_FOLDERS_NAME

/* The overlays are staged here, beneath the folder that the host has for the container. */
#define OVERLAID_FOLDERS_STAGE "overlaid"
#define OVERLAID_FOLDERS_HOME OVERLAID_FOLDERS_STAGE "/home" /* what the run sees as its home */

bool overlaid_folders_exist(const struct overlaid_folders *overlaid);
/* Returns whether this overlaid folder is the image's home, whose upper layer is home itself. */
bool overlaid_folders_is_home(const struct overlaid_folders *overlaid, const char *path);
/* Returns whether the unpacked image lacks an overlaid folder, which then needs a mount point. */
bool overlaid_folders_need_points(const struct container_spec *spec);
/* Returns whether a file of the host is mounted in this folder. Such a folder stays read-only,
 * because an engine would follow the code's links on the way to the mount point. */
bool overlaid_folders_hold_a_mount(const struct container_spec *spec, const char *path);

struct overlaid_point {
    char name[32];
};

/* Returns where one of the overlaid folders is staged. Nothing is there if it could not be
 * staged. */
struct overlaid_point overlaid_folders_point(const struct overlaid_folders *overlaid,
                                             const char *path);

/* Makes the upper layer of one overlaid folder, and replaces whatever the code has put in its way.
 * `dir` is the container's folder. Fails with errno set. */
bool overlaid_folders_make_upper(int dir, const char *path);
/* Makes the upper layers and the other folders that staging needs. */
int overlaid_folders_prepare(const struct container_spec *spec, struct error *err);
/* Stages the folders, in the forked child that has just staged the image. */
void overlaid_folders_stage(const struct container_spec *spec, int error_fd);
