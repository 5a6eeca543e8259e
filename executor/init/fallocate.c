#include "executor/init/fallocate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/auto_cleanup.h"

static bool is_memfd(const struct stat *file)
{
    OWNED_FD sample = memfd_create("sample", MFD_CLOEXEC);
    struct stat status;
    return fstat(sample, &status) == 0 && status.st_dev == file->st_dev;
}

/* A file grows by the holes that are filled and by what is added at its end, so a range that is
 * already allocated costs nothing. The blocks may exceed the size, because they include the file
 * system's own records. */
static uint64_t most_growth(const struct stat *file, off_t offset, off_t length)
{
    off_t holes = file->st_size - file->st_blocks * 512;
    off_t added = offset + length - file->st_size;
    off_t growth = (holes > 0 ? holes : 0) + (added > 0 ? added : 0);
    return (uint64_t)(growth < length ? growth : length);
}

/* Returns a copy of the command's descriptor, if that still refers to `file`. The copy can write to
 * a file whose mode forbids opening it again. Docker does not allow this call. */
static int copy_descriptor(pid_t process, int fd, const struct stat *file)
{
    OWNED_FD pidfd = (int)syscall(SYS_pidfd_open, process, 0);
    OWNED_FD copy = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
    struct stat status;
    bool same =
        fstat(copy, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
    return same ? fd_take(&copy) : -1;
}

int fallocate_open(struct allocation *allocation, pid_t process, pid_t thread, int fd, off_t offset,
                   off_t length)
{
    if (offset < 0 || length <= 0)
        return EINVAL;
    if (length > INT64_MAX - offset)
        return EFBIG;

    /* The mode of a link in /proc says how the descriptor was opened. */
    char path[48];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, fd);
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? EBADF : EOPNOTSUPP;
    if (!(status.st_mode & S_IWUSR))
        return EBADF;

    /* The command may replace its descriptor at any time, so the file is first held with O_PATH and
     * checked, and only then opened. O_NONBLOCK keeps a lease from holding the init up. */
    OWNED_FD held = open(path, O_PATH | O_CLOEXEC);
    if (fstat(held, &status) < 0)
        return EBADF;
    if (!S_ISREG(status.st_mode))
        return S_ISFIFO(status.st_mode) ? ESPIPE : ENODEV;
    snprintf(path, sizeof path, "/proc/self/fd/%d", held);
    *allocation = (struct allocation){.file = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC),
                                      .offset = offset,
                                      .length = length,
                                      .growth = most_growth(&status, offset, length),
                                      .in_memory = is_memfd(&status)};
    if (allocation->file < 0)
        allocation->file = copy_descriptor(process, fd, &status);
    return allocation->file < 0 ? EOPNOTSUPP : 0;
}

int fallocate_finish(struct allocation *allocation, bool granted)
{
    OWNED_FD file = fd_take(&allocation->file);
    if (!granted)
        return ENOSPC;
    return fallocate(file, 0, allocation->offset, allocation->length) < 0 ? errno : 0;
}
