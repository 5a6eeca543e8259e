#include "base/os/atomic_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/io.h"

static int failure(const struct atomic_file *atomic, struct error *err)
{
    return error_errno(err, errno, "cannot write %s", atomic->path.data);
}

static int choose_names(struct atomic_file *atomic, const char *given, bool follow,
                        struct error *err)
{
    OWNED_MEMORY char *target = follow ? realpath(given, NULL) : NULL;
    if (follow && !target && errno == ENOMEM)
        return error_memory(err);
    const char *path = target ? target : given;
    const char *slash = strrchr(path, '/');
    int folder_size = slash ? (int)(slash + 1 - path) : 0;
    unsigned random; /* A process id would not be unique, since ids repeat between containers. */
    if (getrandom(&random, sizeof random, 0) < 0)
        return error_errno(err, errno, "cannot name a draft of %s", path);
    buffer_printf(&atomic->path, "%s", path);
    buffer_printf(&atomic->folder, "%.*s.", folder_size, path);
    buffer_printf(&atomic->temporary, "%.*soutseal-%08x.part", folder_size, path, random);
    return atomic->path.failed || atomic->folder.failed || atomic->temporary.failed
               ? error_memory(err)
               : 0;
}

static int open_named(struct atomic_file *atomic, mode_t mode, struct error *err)
{
    atomic->file = open(atomic->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    atomic->named = atomic->file >= 0;
    return atomic->named ? 0 : failure(atomic, err);
}

int atomic_file_open(struct atomic_file *atomic, const char *path, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool replaceable = !exists || S_ISREG(status.st_mode);
    if (choose_names(atomic, path, exists && replaceable, err) < 0)
        return -1;
    if (!replaceable) {
        buffer_truncate(&atomic->temporary, 0);
        atomic->file = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return atomic->file < 0 ? failure(atomic, err) : 0;
    }
    /* Where the file system allows it, the file has no name until it is complete, so a killed
     * process leaves nothing behind. */
    mode_t mode = exists ? status.st_mode & 0666 : 0666;
    atomic->file = open(atomic->folder.data, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    return atomic->file >= 0 ? 0 : open_named(atomic, mode, err);
}

int atomic_file_open_private(struct atomic_file *atomic, const char *path, struct error *err)
{
    return choose_names(atomic, path, true, err) < 0 ? -1 : open_named(atomic, 0600, err);
}

static int give_name(struct atomic_file *atomic)
{
    atomic->named = atomic->named || linkat(AT_FDCWD, io_fd_path(atomic->file).text, AT_FDCWD,
                                            atomic->temporary.data, AT_SYMLINK_FOLLOW) == 0;
    return atomic->named ? 0 : -1;
}

int atomic_file_publish(struct atomic_file *atomic, struct error *err)
{
    bool moves = atomic->temporary.size > 0;
    if ((moves && (fsync(atomic->file) < 0 || give_name(atomic) < 0)) ||
        close(fd_take(&atomic->file)) < 0 ||
        (moves && rename(atomic->temporary.data, atomic->path.data) < 0))
        return failure(atomic, err);
    atomic->named = false;
    /* A folder that can be written to but not read cannot be synced. */
    OWNED_FD folder = moves ? open(atomic->folder.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return folder >= 0 && fsync(folder) < 0 && errno != EINVAL ? failure(atomic, err) : 0;
}

void atomic_file_discard(struct atomic_file *atomic)
{
    fd_close(&atomic->file);
    if (atomic->named)
        unlink(atomic->temporary.data);
    buffer_free(&atomic->temporary);
    buffer_free(&atomic->folder);
    buffer_free(&atomic->path);
}
