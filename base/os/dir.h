/* Opens, creates, lists and removes folders that hostile code may have changed, and defines the
 * limits on the depth and size of a tree of files. Unless it says otherwise, a function takes a
 * folder descriptor and a single name, and follows no symbolic link. Functions without a `struct
 * error` return -1 with errno set. */
#pragma once

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"

/* These are the limits on a stored tree or a volume. The depth counts the names in a path, and also
 * bounds the recursion and the open descriptors of every walk. */
enum {
    DIR_MAX_DEPTH = 128,
    DIR_MAX_ENTRIES = 1000000,
    /* This bounds all link targets together, because they are held in memory with the tree. */
    DIR_MAX_LINK_BYTES = 32 * 1024 * 1024,
};

struct dir_usage {
    uint64_t bytes; /* This adds up the apparent sizes of files and links. */
    uint64_t entries;
    uint64_t occupied; /* This adds up dir_occupied. Only checkouts and volumes count it. */
};

enum {
    DIR_BLOCK_BYTES = 4096,
};

static inline uint64_t dir_round_to_blocks(uint64_t bytes)
{
    return (bytes + DIR_BLOCK_BYTES - 1) / DIR_BLOCK_BYTES * DIR_BLOCK_BYTES;
}

/* Returns the disk space that one entry is charged for. A file is charged for its holes too, and so
 * costs the same after a checkout as when it was written. For a link, only the mode and size in
 * `status` are read. */
uint64_t dir_occupied(const struct stat *status);

/* Records an error that names the DIR_MAX limits, and returns -1. */
int dir_too_large(struct error *err);

int dir_open(int parent, const char *name);
/* Opens a folder that this user owns, whatever its mode, by adding the permission bits `needed`.
 * `before` receives the folder's previous status. */
int dir_open_forced(int parent, const char *name, mode_t needed, struct stat *before);
/* Lets the owner read a regular file. Any other kind of entry is left as it is. */
int dir_make_readable(int parent, const char *name);
/* Opens a folder, and first creates it if it does not exist. */
int dir_ensure(int parent, const char *name, mode_t mode);

/* Creates a folder that the user named, and its parents. This function does follow links. */
int dir_make_path(const char *path, mode_t mode, struct error *err);

#define OWNED_DIR_STREAM OWNED(dir_stream_close) DIR
DIR *dir_stream(int dir); /* The caller still owns `dir`. */
void dir_stream_close(DIR **stream);
/* Returns the next entry other than "." and "..". At the end it returns NULL with errno 0. */
const struct dirent *dir_next(DIR *stream);

struct dir_names {
    const char **names; /* The names are sorted by their bytes, and followed by NULL. */
    size_t count;
    struct buffer storage;
};

void dir_names_free(struct dir_names *list);
int dir_list(int dir, struct dir_names *list, struct error *err);
/* Fails with dir_too_large if the folder has more than `most` names. */
int dir_list_within(int dir, size_t most, struct dir_names *list, struct error *err);
/* Returns the index of `name`, or -1. */
ssize_t dir_names_find(const struct dir_names *list, const char *name);

/* Removes a file or a folder of any depth and mode. It succeeds if the name does not exist. */
int dir_remove(int parent, const char *name);
int dir_clear(int dir);

/* Returns whether a file has extended attributes or ACLs of the kinds that its owner can set. */
bool dir_has_attributes(int fd);
int dir_drop_attributes(int fd);

/* Returns whether `path` is `folder` or lies beneath it. Both paths must be canonical. */
static inline bool dir_contains(const char *folder, const char *path)
{
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(folder, path, size) == 0 && (path[size] == '\0' || path[size] == '/');
}

/* Returns whether any folder in a list of strings contains `path`. */
bool dir_any_contains(const struct buffer *folders, const char *path);

static inline bool dir_is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
