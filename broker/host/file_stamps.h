/* Notices cheaply whether any file in a list has changed. A file's "stamp" is its inode, size, mode
 * and ctime, or the fact that it does not exist. A folder's stamp changes when a name in it is
 * added or removed. No link at the end of a path is followed. */
#pragma once

#include <sys/stat.h>

#include "artifacts/crypto/digest.h"

/* A zeroed struct is an empty list. */
struct file_stamps {
    struct buffer paths;
    struct hasher hasher;
};

void file_stamps_free(struct file_stamps *stamps);
/* Adds a path, which is absolute or relative to `dir`. Call this before reading the file. Returns
 * whether the file exists, and sets `status` unless that is NULL. */
bool file_stamps_add(struct file_stamps *stamps, int dir, const char *path, struct stat *status);
/* Makes the list count as changed from the start. */
void file_stamps_invalidate(struct file_stamps *stamps);

/* Saves the list as the file `name` in `dir`. */
int file_stamps_save(struct file_stamps *stamps, int dir, const char *name, struct error *err);
/* Returns whether that saved list is whole, and none of its files has changed. */
bool file_stamps_match(int dir, const char *name);
