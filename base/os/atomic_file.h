/* Writes a file that the user named, so that it appears complete or not at all. Any previous file
 * stays in place until then. If the path is a pipe or a device, it is written to directly. */
#pragma once

#include "base/buffer.h"

struct atomic_file {
    int file;
    struct buffer path;
    struct buffer folder;
    struct buffer temporary; /* This path is empty for a pipe or a device. */
    bool named;              /* The file now exists under the temporary path. */
};

#define OWNED_ATOMIC_FILE OWNED(atomic_file_discard) struct atomic_file
#define ATOMIC_FILE_NONE \
    { \
        .file = -1 \
    }

int atomic_file_open(struct atomic_file *atomic, const char *path, struct error *err);
/* Opens a regular file that only its owner may read, and that can be reopened as `temporary`. */
int atomic_file_open_private(struct atomic_file *atomic, const char *path, struct error *err);
/* Moves the file into place. It is durable on return. */
int atomic_file_publish(struct atomic_file *atomic, struct error *err);
void atomic_file_discard(struct atomic_file *atomic);
