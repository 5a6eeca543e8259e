#include "base/os/atomic_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

static int failure(const struct atomic_file *draft, struct error *err)
{
    return error_errno(err, errno, "cannot write %s", draft->path.data);
}

static int choose_names(struct atomic_file *draft, const char *given, bool follow,
                        struct error *err)
{
    OWNED_MEMORY char *target = follow ? realpath(given, NULL) : NULL; /* of a link */
    if (follow && !target && errno == ENOMEM)
        return error_memory(err);
    const char *path = target ? target : given;
    const char *slash = strrchr(path, '/');
    int folder_size = slash ? (int)(slash + 1 - path) : 0;
    unsigned random; /* not the pid, which repeats in a container */
    if (getrandom(&random, sizeof random, 0) < 0)
        return error_errno(err, errno, "cannot name a draft of %s", path);
    buffer_printf(&draft->path, "%s", path);
    buffer_printf(&draft->folder, "%.*s.", folder_size, path);
    buffer_printf(&draft->temporary, "%.*soutseal-%08x.part", folder_size, path, random);
    return draft->path.failed || draft->folder.failed || draft->temporary.failed ? error_memory(err)
                                                                                 : 0;
}

static int open_named(struct atomic_file *draft, mode_t mode, struct error *err)
{
    draft->file = open(draft->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    draft->named = draft->file >= 0;
    return draft->named ? 0 : failure(draft, err);
}

int atomic_file_open(struct atomic_file *draft, const char *path, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool replaceable = !exists || S_ISREG(status.st_mode);
    if (choose_names(draft, path, exists && replaceable, err) < 0)
        return -1;
    if (!replaceable) {
        buffer_truncate(&draft->temporary, 0);
        draft->file = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return draft->file < 0 ? failure(draft, err) : 0;
    }
    /* Where the file system allows, it has no name until it is whole, so a signal leaves nothing.
     */
    mode_t mode = exists ? status.st_mode & 0666 : 0666;
    draft->file = open(draft->folder.data, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    return draft->file >= 0 ? 0 : open_named(draft, mode, err);
}

int atomic_file_open_private(struct atomic_file *draft, const char *path, struct error *err)
{
    return choose_names(draft, path, true, err) < 0 ? -1 : open_named(draft, 0600, err);
}

static int give_name(struct atomic_file *draft)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", draft->file);
    draft->named = draft->named ||
                   linkat(AT_FDCWD, self, AT_FDCWD, draft->temporary.data, AT_SYMLINK_FOLLOW) == 0;
    return draft->named ? 0 : -1;
}

int atomic_file_publish(struct atomic_file *draft, struct error *err)
{
    bool moves = draft->temporary.size > 0;
    if ((moves && (fsync(draft->file) < 0 || give_name(draft) < 0)) ||
        close(fd_take(&draft->file)) < 0 ||
        (moves && rename(draft->temporary.data, draft->path.data) < 0))
        return failure(draft, err);
    draft->named = false;
    /* A folder that can be written to but not read cannot be synced. */
    OWNED_FD folder = moves ? open(draft->folder.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return folder >= 0 && fsync(folder) < 0 && errno != EINVAL ? failure(draft, err) : 0;
}

void atomic_file_discard(struct atomic_file *draft)
{
    fd_close(&draft->file);
    if (draft->named)
        unlink(draft->temporary.data);
    buffer_free(&draft->temporary);
    buffer_free(&draft->folder);
    buffer_free(&draft->path);
}
