#include "base/os/dir.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"

int dir_too_large(struct error *err)
{
    return error_set(
        err, ERROR_INVALID,
        "a state holds at most %d entries, %d deep, with %d MiB of link targets; use less",
        DIR_MAX_ENTRIES, DIR_MAX_DEPTH, DIR_MAX_LINK_BYTES >> 20);
}

uint64_t dir_occupied(const struct stat *status)
{
    enum {
        LONGEST_LINK_IN_INODE = 59,
        LARGEST_PLAIN_FILE = 4 * DIR_BLOCK_BYTES,
    };
    uint64_t content = dir_round_to_blocks((uint64_t)status->st_size);
    uint64_t allocated = (uint64_t)status->st_blocks * 512;
    if (S_ISLNK(status->st_mode))
        return status->st_size > LONGEST_LINK_IN_INODE ? content : 0;
    if (S_ISDIR(status->st_mode))
        return allocated > DIR_BLOCK_BYTES ? allocated : DIR_BLOCK_BYTES;

    /* Blocks beyond the content hold extended attributes, and are charged. But a file system also
     * gives a larger file blocks that the code did not ask for, at a time of its own choosing: ext4
     * for a map of extents, and XFS for growth of up to twice the size. */
    if (content > LARGEST_PLAIN_FILE)
        return allocated / 3 > content ? allocated - 2 * content : content;
    return allocated > content ? allocated : content;
}

int dir_open(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int dir_open_forced(int parent, const char *name, mode_t needed, struct stat *before)
{
    OWNED_FD dir = dir_open(parent, name);
    if (dir >= 0) {
        if (fstat(dir, before) < 0)
            return -1;
        if ((before->st_mode & needed) != needed && fchmod(dir, before->st_mode | needed) < 0)
            return -1;
        return fd_take(&dir);
    }
    if (errno != EACCES)
        return -1;

    /* Open the folder first, because a chmod by name would follow a link that had replaced it. */
    OWNED_FD handle = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0 || fstat(handle, before) < 0 ||
        chmod(io_fd_path(handle).text, before->st_mode | needed) < 0)
        return -1;
    return dir_open(handle, ".");
}

int dir_make_readable(int parent, const char *name)
{
    OWNED_FD handle = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return -1;
    return S_ISREG(status.st_mode) ? chmod(io_fd_path(handle).text, status.st_mode | S_IRUSR) : 0;
}

int dir_ensure(int parent, const char *name, mode_t mode)
{
    int dir = dir_open(parent, name);
    if (dir >= 0 || errno != ENOENT)
        return dir;
    if (mkdirat(parent, name, mode) < 0 && errno != EEXIST)
        return -1;
    return dir_open(parent, name);
}

int dir_make_path(const char *path, mode_t mode, struct error *err)
{
    OWNED_MEMORY char *partial = strdup(path);
    if (!partial)
        return error_memory(err);
    for (size_t i = 1; path[i - 1]; i++) {
        if (path[i] != '/' && path[i] != '\0')
            continue;
        partial[i] = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return error_errno(err, errno, "cannot make the folder %s", partial);
        partial[i] = path[i];
    }
    return 0;
}

DIR *dir_stream(int dir)
{
    OWNED_FD own = dir_open(dir, ".");
    DIR *stream = own < 0 ? NULL : fdopendir(own);
    if (stream)
        fd_take(&own);
    else if (errno == ENOMEM)
        error_note_out_of_memory();
    return stream;
}

void dir_stream_close(DIR **stream)
{
    int saved = errno;
    if (*stream)
        closedir(*stream);
    errno = saved;
}

const struct dirent *dir_next(DIR *stream)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry || (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0))
            return entry;
    }
}

void dir_names_free(struct dir_names *list)
{
    free(list->names);
    buffer_free(&list->storage);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int dir_list(int dir, struct dir_names *list, struct error *err)
{
    return dir_list_within(dir, SIZE_MAX, list, err);
}

int dir_list_within(int dir, size_t most, struct dir_names *list, struct error *err)
{
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    size_t count = 0;
    for (const struct dirent *entry; stream && (entry = dir_next(stream)); count++) {
        if (count == most)
            return dir_too_large(err);
        buffer_append_item(&list->storage, entry->d_name);
    }
    if (!stream || errno != 0)
        return error_errno(err, errno, "cannot list the folder");

    list->names = calloc(count + 1, sizeof *list->names);
    if (!list->names || list->storage.failed)
        return error_memory(err);
    for (const char *name = NULL; (name = buffer_next_item(&list->storage, name));)
        list->names[list->count++] = name;
    qsort(list->names, list->count, sizeof *list->names, compare_names);
    return 0;
}

ssize_t dir_names_find(const struct dir_names *list, const char *name)
{
    const char **found =
        bsearch(&name, list->names, list->count, sizeof *list->names, compare_names);
    return found ? found - list->names : -1;
}

/* Code can nest folders deeper than any stack or descriptor table reaches. So a removal descends
 * only this far, and moves what lies deeper up to its top folder for a later pass. */
enum {
    REMOVAL_DEPTH = 32,
};

struct dir_removal {
    int top;
    unsigned long moved;
};

static int move_to_top(struct dir_removal *removal, int parent, const char *name)
{
    for (;;) {
        char fresh[32];
        snprintf(fresh, sizeof fresh, "lifted-%lu", removal->moved++);
        if (renameat(parent, name, removal->top, fresh) == 0)
            return 0;
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
            return -1;
    }
}

static int clear_level(struct dir_removal *removal, int dir, unsigned depth)
{
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    if (!stream)
        return -1;
    for (const struct dirent *entry; (entry = dir_next(stream));) {
        if (unlinkat(dir, entry->d_name, 0) == 0 || errno == ENOENT)
            continue;
        struct stat status;
        OWNED_FD child =
            errno == EISDIR ? dir_open_forced(dir, entry->d_name, S_IRWXU, &status) : -1;
        if (child < 0)
            return -1;
        if (depth == REMOVAL_DEPTH) {
            if (move_to_top(removal, dir, entry->d_name) < 0)
                return -1;
        } else if (clear_level(removal, child, depth + 1) < 0 ||
                   unlinkat(dir, entry->d_name, AT_REMOVEDIR) < 0) {
            return -1;
        }
    }
    return errno == 0 ? 0 : -1;
}

int dir_clear(int dir)
{
    struct dir_removal removal = {.top = dir};
    for (;;) {
        unsigned long before = removal.moved;
        if (clear_level(&removal, dir, 0) < 0)
            return -1;
        if (removal.moved == before)
            return 0;
    }
}

int dir_remove(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    struct stat status;
    OWNED_FD dir = errno == EISDIR ? dir_open_forced(parent, name, S_IRWXU, &status) : -1;
    if (dir < 0 || dir_clear(dir) < 0)
        return -1;
    return unlinkat(parent, name, AT_REMOVEDIR);
}

/* Finds the first attribute that an owner can set. Returns 1 if there is one, 0 if not, and -1 on
 * failure. Labels under "security." are ignored, since a host that uses them puts them on every
 * file. */
static int first_attribute(int fd, char name[static XATTR_NAME_MAX + 1])
{
    char names[XATTR_LIST_MAX];
    ssize_t size = flistxattr(fd, NULL, 0);
    if (size > 0)
        size = flistxattr(fd, names, sizeof names);
    if (size < 0)
        return errno == ENOTSUP ? 0 : -1;
    for (const char *at = names; at < names + size; at += strlen(at) + 1) {
        if (strncmp(at, "user.", 5) == 0 || strncmp(at, "system.posix_acl_", 17) == 0) {
            snprintf(name, XATTR_NAME_MAX + 1, "%.*s", XATTR_NAME_MAX, at);
            return 1;
        }
    }
    return 0;
}

bool dir_has_attributes(int fd)
{
    char name[XATTR_NAME_MAX + 1];
    return first_attribute(fd, name) != 0;
}

int dir_drop_attributes(int fd)
{
    char name[XATTR_NAME_MAX + 1];
    int found;
    while ((found = first_attribute(fd, name)) > 0)
        if (fremovexattr(fd, name) < 0)
            return -1;
    return found;
}

bool dir_any_contains(const struct buffer *folders, const char *path)
{
    for (const char *folder = NULL; (folder = buffer_next_item(folders, folder));)
        if (dir_contains(folder, path))
            return true;
    return false;
}
