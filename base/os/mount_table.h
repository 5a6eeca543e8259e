/* Reads the list of this process's mounts from /proc/self/mountinfo. */
#pragma once

#include "base/buffer.h"

struct mount_line {
    uint64_t id;
    const char *device; /* This has the form MAJOR:MINOR. */
    const char *root;   /* This is the folder within the file system that is mounted. */
    const char *point;
    const char *type;
    const char *settings; /* These are the file system's own options. */
};

/* A zeroed table is empty. */
struct mount_table {
    struct buffer lines; /* This is an array of struct mount_line. */
    struct buffer text;
};

#define OWNED_MOUNT_TABLE OWNED(mount_table_free) struct mount_table

void mount_table_free(struct mount_table *table);
int mount_table_read(struct mount_table *table, struct error *err);
