/* Folders that hostile code has had its hands on. Everything goes by descriptor and single name,
 * and no link is followed. Functions without a `struct error` fail with -1 and errno set. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "base/buffer.h"

/* The most that a state or a volume may hold. The depth, in names of a path, also bounds the
 * recursion and the open descriptors of every walk. */
enum {
    DIR_MAX_DEPTH = 128,
    DIR_MAX_ENTRIES = 1000000,
    DIR_MAX_LINK_BYTES = 32 * 1024 * 1024, /* all targets together, since tree nodes hold them */
};

struct dir_usage {
    uint64_t bytes; /* apparent sizes of files and links */
    uint64_t entries;
    uint64_t occupied; /* bytes of disk, by dir_occupied; only checkouts and volumes count this */
};

enum {
    DIR_BLOCK_BYTES = 4096,
};

static inline uint64_t dir_round_to_blocks(uint64_t bytes)
{
    return (bytes + DIR_BLOCK_BYTES - 1) / DIR_BLOCK_BYTES * DIR_BLOCK_BYTES;
}

/* The disk space that one entry is charged with. A file is charged for its holes too, and so costs
 * the same after a checkout as when it was written. A link needs only its mode and size. */
uint64_t dir_occupied(const struct stat *status);

int dir_too_large(struct error *err); /* fails, naming those limits */

int dir_open(int parent, const char *name);
/* Opens a folder of ours whatever its mode, by giving its owner the bits `needed`. `before` gets
 * the status that it had. */
int dir_open_forced(int parent, const char *name, mode_t needed, struct stat *before);
/* Opens a folder of the broker's, making it first if it is absent. */
int dir_ensure(int parent, const char *name, mode_t mode);

/* Makes a folder that the user named, and those that lead to it. */
int dir_make_path(const char *path, mode_t mode, struct error *err);

#define OWNED_STREAM OWNED(dir_stream_close) DIR
DIR *dir_stream(int dir); /* leaves `dir` to the caller */
void dir_stream_close(DIR **stream);
/* The next entry other than "." and "..". At the end it is NULL with errno 0. */
const struct dirent *dir_next(DIR *stream);

struct dir_names {
    const char **names; /* sorted by bytes, and followed by NULL */
    size_t count;
    struct buffer storage;
};

void dir_names_free(struct dir_names *list);
int dir_list(int dir, struct dir_names *list, struct error *err);
/* Gives up at more than `most` names, as dir_too_large. */
int dir_list_within(int dir, size_t most, struct dir_names *list, struct error *err);
ssize_t dir_names_find(const struct dir_names *list, const char *name); /* its place, or -1 */

/* Removes anything, of any depth and mode. An absent name is success. */
int dir_remove(int parent, const char *name);
int dir_clear(int dir);

/* Whether a file has extended attributes or ACLs of the kinds that its owner can set. */
bool dir_has_attributes(int fd);
int dir_drop_attributes(int fd);

/* Whether `path` is `folder` or lies beneath it. Both are canonical. */
bool dir_contains(const char *folder, const char *path);
