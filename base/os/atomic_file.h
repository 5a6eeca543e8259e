/* A file that the user named, written so that it appears whole or not at all, and what was there
 * stays until then. A pipe or a device is simply written to. */
#pragma once

#include "base/buffer.h"

struct atomic_file {
    int file;
    struct buffer path;
    struct buffer folder;
    struct buffer temporary; /* empty for a pipe or a device */
    bool named;              /* the file is there under that name */
};

#define OWNED_ATOMIC_FILE OWNED(atomic_file_discard) struct atomic_file
#define ATOMIC_FILE_NONE \
    { \
        .file = -1 \
    }

int atomic_file_open(struct atomic_file *draft, const char *path, struct error *err);
/* For a plain file that only its owner may read, and that can be opened again as `temporary`. */
int atomic_file_open_private(struct atomic_file *draft, const char *path, struct error *err);
/* Durable on return. */
int atomic_file_publish(struct atomic_file *draft, struct error *err);
void atomic_file_discard(struct atomic_file *draft);
