/* A file that the user named, written so that it appears whole or not at all, and what was there
 * stays until then. A pipe or a device is simply written to. */
#pragma once

#include "base/buffer.h"

struct draft {
    int file;
    struct buffer path;
    struct buffer temporary; /* empty for a pipe or a device */
    bool named;              /* the file is there under that name */
};

#define OWNED_DRAFT OWNED(draft_discard) struct draft
#define DRAFT_NONE \
    { \
        .file = -1 \
    }

int draft_open(struct draft *draft, const char *path, struct error *err);
int draft_publish(struct draft *draft, struct error *err);
void draft_discard(struct draft *draft);
