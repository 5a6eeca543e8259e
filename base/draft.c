#include "base/draft.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int failure(const struct draft *draft, struct error *err)
{
    return error_errno(err, errno, "cannot write %s", draft->path.data);
}

/* Where the file system allows, it has no name until it is whole, so a signal leaves nothing. */
static int open_temporary(struct draft *draft, mode_t mode, struct error *err)
{
    const char *path = buffer_text(&draft->path);
    const char *slash = strrchr(path, '/');
    int folder_size = slash ? (int)(slash + 1 - path) : 0;
    OWNED_BUFFER folder = {0};
    buffer_printf(&folder, "%.*s.", folder_size, path);
    buffer_printf(&draft->temporary, "%.*soutseal-%d.part", folder_size, path, (int)getpid());
    if (buffer_check(&folder, err) < 0 || buffer_check(&draft->temporary, err) < 0)
        return -1;
    draft->file = open(folder.data, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (draft->file >= 0)
        return 0;
    draft->file = open(draft->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    draft->named = draft->file >= 0;
    return draft->named ? 0 : failure(draft, err);
}

int draft_open(struct draft *draft, const char *path, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool replaceable = !exists || S_ISREG(status.st_mode);
    OWNED_MEMORY char *target = exists && replaceable ? realpath(path, NULL) : NULL; /* of a link */
    buffer_printf(&draft->path, "%s", target ? target : path);
    if (buffer_check(&draft->path, err) < 0)
        return -1;
    if (replaceable)
        return open_temporary(draft, exists ? status.st_mode & 0666 : 0666, err);
    draft->file = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return draft->file < 0 ? failure(draft, err) : 0;
}

static int give_name(struct draft *draft)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", draft->file);
    draft->named = draft->named ||
                   linkat(AT_FDCWD, self, AT_FDCWD, draft->temporary.data, AT_SYMLINK_FOLLOW) == 0;
    return draft->named ? 0 : -1;
}

int draft_publish(struct draft *draft, struct error *err)
{
    bool moves = draft->temporary.size > 0;
    if ((moves && (fsync(draft->file) < 0 || give_name(draft) < 0)) ||
        close(fd_take(&draft->file)) < 0 ||
        (moves && rename(draft->temporary.data, draft->path.data) < 0))
        return failure(draft, err);
    draft->named = false;
    return 0;
}

void draft_discard(struct draft *draft)
{
    fd_close(&draft->file);
    if (draft->named)
        unlink(draft->temporary.data);
    buffer_free(&draft->temporary);
    buffer_free(&draft->path);
}
