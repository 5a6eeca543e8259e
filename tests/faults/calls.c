/* Replaces the functions of libc that allocate, write and sync, so that tests can fail and trace
 * them. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/faults/faults.h"

static pid_t program;

static void __attribute__((constructor)) start(void)
{
    if (strcmp(program_invocation_short_name, "outseal") != 0)
        return;
    trace_start();
    failure_serve();
    program = getpid();
}

/* dlsym may allocate, so the real allocators are called by glibc's internal names. glibc's own
 * strdup, reallocarray, opendir and similar functions also come through these replacements. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

STAND_IN(void *, malloc, (size_t size))
{
    return failure_is_due(CALL_ALLOCATION) ? NULL : __libc_malloc(size);
}

STAND_IN(void *, calloc, (size_t count, size_t size))
{
    return failure_is_due(CALL_ALLOCATION) ? NULL : __libc_calloc(count, size);
}

STAND_IN(void *, realloc, (void *old, size_t size))
{
    return size > 0 && failure_is_due(CALL_ALLOCATION) ? NULL : __libc_realloc(old, size);
}

STAND_IN(void *, aligned_alloc, (size_t alignment, size_t size))
{
    return failure_is_due(CALL_ALLOCATION) ? NULL : __libc_memalign(alignment, size);
}

STAND_IN(int, posix_memalign, (void **memory, size_t alignment, size_t size))
{
    *memory = our_aligned_alloc(alignment, size);
    return *memory ? 0 : ENOMEM;
}

STAND_IN(void *, sodium_malloc, (size_t size))
{
    return failure_is_due(CALL_ALLOCATION) ? NULL : REAL(sodium_malloc)(size);
}

/* Only writes to regular files fail. Stderr is spared so that error messages get out, and so is the
 * file in memory through which a forked child reports its errors. */
static bool write_fails(int fd)
{
    struct stat status;
    return fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           (status.st_nlink > 0 || getpid() == program) && failure_is_due(CALL_WRITE);
}

STAND_IN(ssize_t, write, (int fd, const void *data, size_t size))
{
    ssize_t done = write_fails(fd) ? -1 : REAL(write)(fd, data, size);
    if (done > 0 && trace_is_on())
        trace_file(TRACE_WRITE, fd, (uint64_t)(lseek(fd, 0, SEEK_CUR) - done), data, (size_t)done);
    return done;
}

STAND_IN(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t offset))
{
    ssize_t done = write_fails(fd) ? -1 : REAL(pwrite64)(fd, data, size, offset);
    if (done > 0)
        trace_file(TRACE_WRITE, fd, (uint64_t)offset, data, (size_t)done);
    return done;
}

STAND_IN(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t offset))
{
    return our_pwrite64(fd, data, size, offset);
}

STAND_IN(int, ftruncate64, (int fd, off64_t size))
{
    if (write_fails(fd) || REAL(ftruncate64)(fd, size) < 0)
        return -1;
    trace_file(TRACE_TRUNCATE, fd, (uint64_t)size, NULL, 0);
    return 0;
}

STAND_IN(int, ftruncate, (int fd, off_t size))
{
    return our_ftruncate64(fd, size);
}

static int sync_with(int (*real)(int), int fd)
{
    if (failure_is_due(CALL_SYNC) || real(fd) < 0)
        return -1;
    trace_file(TRACE_SYNC, fd, 0, NULL, 0);
    return 0;
}

STAND_IN(int, fsync, (int fd))
{
    return sync_with(REAL(fsync), fd);
}

STAND_IN(int, fdatasync, (int fd))
{
    return sync_with(REAL(fdatasync), fd);
}

static mode_t mode_of(int flags, va_list *rest)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(*rest, mode_t) : 0;
}

STAND_IN(int, openat, (int dir, const char *path, int flags, ...))
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_of(flags, &rest);
    va_end(rest);

    int before = errno;
    bool creates = (flags & O_CREAT) && faccessat(dir, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    errno = before;
    if ((creates || (flags & O_TRUNC) || (flags & O_TMPFILE) == O_TMPFILE) &&
        failure_is_due(CALL_WRITE))
        return -1;
    int fd = REAL(openat)(dir, path, flags, mode);
    if (fd >= 0 && (creates || (flags & O_TRUNC)))
        trace_file(creates ? TRACE_CREATE : TRACE_TRUNCATE, fd, 0, NULL, 0);
    return fd;
}

#define OPEN(name) \
    STAND_IN(int, name, (const char *path, int flags, ...)) \
    { \
        va_list rest; \
        va_start(rest, flags); \
        mode_t mode = mode_of(flags, &rest); \
        va_end(rest); \
        return our_openat(AT_FDCWD, path, flags, mode); \
    }

OPEN(open)
OPEN(open64)

STAND_IN(int, unlinkat, (int dir, const char *path, int flags))
{
    if (failure_is_due(CALL_WRITE) || REAL(unlinkat)(dir, path, flags) < 0)
        return -1;
    trace_name(TRACE_UNLINK, dir, path, "");
    return 0;
}

STAND_IN(int, unlink, (const char *path))
{
    return our_unlinkat(AT_FDCWD, path, 0);
}

STAND_IN(int, renameat, (int dir, const char *path, int new_dir, const char *new_path))
{
    if (failure_is_due(CALL_WRITE) || REAL(renameat)(dir, path, new_dir, new_path) < 0)
        return -1;
    trace_name(TRACE_RENAME, dir, path, new_path);
    return 0;
}

STAND_IN(int, rename, (const char *path, const char *new_path))
{
    return our_renameat(AT_FDCWD, path, AT_FDCWD, new_path);
}

STAND_IN(int, mkdir, (const char *path, mode_t mode))
{
    /* The kernel says that a folder exists before it looks for room. */
    if ((access(path, F_OK) < 0 && failure_is_due(CALL_WRITE)) || REAL(mkdir)(path, mode) < 0)
        return -1;
    failure_note_folder(path);
    return 0;
}

#define PLAIN_WRITE(name, parameters, ...) \
    STAND_IN(int, name, parameters) \
    { \
        return failure_is_due(CALL_WRITE) ? -1 : REAL(name)(__VA_ARGS__); \
    }

PLAIN_WRITE(mkdirat, (int dir, const char *path, mode_t mode), dir, path, mode)
PLAIN_WRITE(rmdir, (const char *path), path)
PLAIN_WRITE(symlinkat, (const char *target, int dir, const char *path), target, dir, path)
PLAIN_WRITE(linkat, (int dir, const char *path, int new_dir, const char *new_path, int flags), dir,
            path, new_dir, new_path, flags)
PLAIN_WRITE(chmod, (const char *path, mode_t mode), path, mode)
PLAIN_WRITE(fchmod, (int fd, mode_t mode), fd, mode)
PLAIN_WRITE(fchmodat, (int dir, const char *path, mode_t mode, int flags), dir, path, mode, flags)
PLAIN_WRITE(fchown, (int fd, uid_t user, gid_t group), fd, user, group)
PLAIN_WRITE(fchownat, (int dir, const char *path, uid_t user, gid_t group, int flags), dir, path,
            user, group, flags)
PLAIN_WRITE(futimens, (int fd, const struct timespec *times), fd, times)
PLAIN_WRITE(utimensat, (int dir, const char *path, const struct timespec *times, int flags), dir,
            path, times, flags)
