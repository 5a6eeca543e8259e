/* A file that the user named, written so that it appears whole or not at all, and what was there
 * stays until then. A pipe or a device is simply written to. */
#pragma once

#include "base/buffer.h"

struct draft {
    int file;
    struct buffer path;
    struct buffer folder;
    struct buffer temporary; /* empty for a pipe or a device */
    bool named;              /* the file is there under that name */
};

#define OWNED_DRAFT OWNED(draft_discard) struct draft
#define DRAFT_NONE \
    { \
        .file = -1 \
    }

int draft_open(struct draft *draft, const char *path, struct error *err);
/* For a plain file that only its owner may read, and that can be opened again as `temporary`. */
int draft_open_private(struct draft *draft, const char *path, struct error *err);
/* Durable on return. */
int draft_publish(struct draft *draft, struct error *err);
void draft_discard(struct draft *draft);
