/* The `host` image: the system's programs and libraries, read-only, and nothing that describes this
 * machine or its users. */
#pragma once

#include "base/buffer.h"

#define IMAGE_HOSTNAME "outseal"
#define IMAGE_USER_ID "1000"

struct image_file {
    const char *path;
    const char *text;
};

enum {
    IMAGE_FILE_COUNT = 4,
};

/* Made up, in place of the host's own. */
extern const struct image_file host_image_files[IMAGE_FILE_COUNT];

/* Adds the host's paths that a container sees, at the same place, to a list of strings. */
void host_image_paths(struct buffer *paths);
/* Whether a container could see `path`, which is whole and has no "..". */
bool host_image_exposes(const char *path);

/* The variables that every command starts with, ending in NULL. */
extern const char *const host_image_environment[];
