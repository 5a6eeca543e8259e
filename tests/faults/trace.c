/* Records each change to the store's files, so that a test can replay a power loss. faults.h
 * describes the format. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/faults/faults.h"

static int trace = -1;
static const char *folder;

void trace_start(void)
{
    const char *path = getenv("TRACE");
    folder = getenv("TRACE_FOLDER");
    if (path && folder && (trace = open(path, O_WRONLY | O_APPEND | O_CLOEXEC)) < 0)
        abort();
}

bool trace_is_on(void)
{
    return trace >= 0;
}

static void find_path(int fd, char path[static PATH_MAX])
{
    char link[32] = "/proc/self/cwd";
    if (fd != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size < 0 ? 0 : size] = '\0';
}

/* Returns the file name if `path` is directly in the traced folder, and otherwise NULL. */
static const char *name_in_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t size = strlen(folder);
    return slash == path + size && strncmp(path, folder, size) == 0 ? slash + 1 : NULL;
}

/* A record is written in one call, so that the records of two processes cannot mix. */
static void append(enum trace_event event, uint64_t inode, uint64_t offset, const void *data,
                   size_t size)
{
    uint64_t header[] = {event, inode, offset, size};
    struct iovec parts[] = {{header, sizeof header}, {(void *)data, size}};
    if (writev(trace, parts, 2) != (ssize_t)(sizeof header + size))
        abort();
}

void trace_file(enum trace_event event, int fd, uint64_t offset, const void *data, size_t size)
{
    char path[PATH_MAX];
    struct stat status;
    if (!trace_is_on() || fstat(fd, &status) < 0)
        return;
    find_path(fd, path);
    const char *name = name_in_folder(path);
    if (event == TRACE_SYNC && strcmp(path, folder) == 0)
        append(TRACE_SYNC_FOLDER, 0, 0, NULL, 0);
    else if (name && event == TRACE_CREATE)
        append(event, status.st_ino, 0, name, strlen(name));
    else if (name && S_ISREG(status.st_mode))
        append(event, status.st_ino, offset, data, size);
}

void trace_name(enum trace_event event, int dir, const char *path, const char *new_path)
{
    if (!trace_is_on())
        return;
    char whole[PATH_MAX] = "";
    if (path[0] != '/')
        find_path(dir, whole);
    size_t used = strlen(whole);
    snprintf(whole + used, sizeof whole - used, "%s%s", used ? "/" : "", path);
    const char *name = name_in_folder(whole);
    if (!name)
        return;
    const char *slash = strrchr(new_path, '/');
    char names[2 * NAME_MAX + 2];
    snprintf(names, sizeof names, "%s/%s", name, slash ? slash + 1 : new_path);
    append(event, 0, 0, names, strlen(names));
}
