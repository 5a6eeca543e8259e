/* This process's mounts, from /proc/self/mountinfo. */
#pragma once

#include "base/buffer.h"

struct mount_line {
    uint64_t id;
    const char *device; /* MAJOR:MINOR */
    const char *root;   /* the folder of its file system that is mounted */
    const char *point;
    const char *type;
    const char *settings; /* of its file system */
};

/* Zeroed is empty. */
struct mount_table {
    struct buffer lines; /* of struct mount_line */
    struct buffer text;
};

#define OWNED_MOUNT_TABLE OWNED(mount_table_free) struct mount_table

void mount_table_free(struct mount_table *table);
int mount_table_read(struct mount_table *table, struct error *err);
