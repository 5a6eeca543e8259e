/* Reads and writes the marks with which Linux's overlay file system records deletions in a layer. A
 * whiteout is a character device with the number 0, and hides the same name in the layers beneath.
 * An opaque folder has an extended attribute, and hides all that those layers have in the folder.
 * The attributes are those of the mount option `userxattr`, so no privilege is needed. Functions
 * that return an int fail with -1 and errno set. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

bool overlay_is_whiteout(const struct stat *status);
int overlay_make_whiteout(int dir, const char *name);
bool overlay_is_opaque(int dir);
int overlay_make_opaque(int dir);

/* Returns whether a file has an attribute that a program gave it, and not only the notes of the
 * overlay file system and the labels of the host. */
bool overlay_has_own_attributes(int fd);
