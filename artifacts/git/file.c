#include "artifacts/git/file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "artifacts/store/store_private.h"
#include "base/io.h"

static int check_size(const struct stat *status, const char *name, uint64_t limit,
                      struct error *err)
{
    if ((uint64_t)status->st_size <= limit)
        return 0;
    return error_set(err, ERROR_REFUSED, "%s is larger than %s", name, units_size(limit).text);
}

/* Closing a descriptor of a store's database, or of the index of its write-ahead log, would release
 * all of SQLite's locks on that file in this process. An O_PATH descriptor does not release
 * them. */
static bool is_locked_by_sqlite(int handle)
{
    char target[PATH_MAX] = "";
    const char *name = readlink(io_fd_path(handle).text, target, sizeof target - 1) > 0
                           ? strrchr(target, '/')
                           : NULL;
    return name &&
           (strcmp(name, "/" STORE_DATABASE) == 0 || strcmp(name, "/" STORE_DATABASE "-shm") == 0);
}

int gitfile_open(int dir, const char *path, uint64_t limit, int *file, struct error *err)
{
    /* O_PATH opens nothing, so a device or a FIFO does not notice. */
    struct stat status;
    OWNED_FD handle = openat(dir, path, O_PATH | O_CLOEXEC);
    if (handle < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (handle < 0 || fstat(handle, &status) < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (S_ISDIR(status.st_mode) || (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)))
        return 0;
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_REFUSED, "%s is not a regular file", path);
    if (is_locked_by_sqlite(handle))
        return 0;
    if (check_size(&status, path, limit, err) < 0)
        return -1;
    *file = open(io_fd_path(handle).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return *file < 0 ? error_errno(err, errno, "cannot read %s", path) : 1;
}

int gitfile_drain(int file, const char *name, uint64_t limit, struct buffer *text,
                  struct error *err)
{
    struct stat status;
    struct sink sink = sink_to_buffer(text);
    if (fstat(file, &status) < 0)
        return error_errno(err, errno, "cannot read %s", name);
    if (check_size(&status, name, limit, err) < 0)
        return -1;
    /* The files of /proc have no size, and reading some of them never ends. */
    if (status.st_size > 0 && io_drain(file, limit, &sink, err) < 0)
        return error_wrap(err, "%s", name);
    return 0;
}

int gitfile_read(int dir, const char *path, struct buffer *text, struct error *err)
{
    OWNED_FD file = -1;
    int found = gitfile_open(dir, path, GIT_MAX_SETTINGS, &file, err);
    return found <= 0 ? found : gitfile_drain(file, path, GIT_MAX_SETTINGS, text, err);
}
