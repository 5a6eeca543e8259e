#include "base/draft.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int failure(const struct draft *draft, struct error *err)
{
    return error_errno(err, errno, "cannot write %s", draft->path.data);
}

int draft_open(struct draft *draft, const char *path, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool replaceable = !exists || S_ISREG(status.st_mode);
    OWNED_MEMORY char *target = exists && replaceable ? realpath(path, NULL) : NULL; /* of a link */
    buffer_printf(&draft->path, "%s", target ? target : path);
    const char *slash = strrchr(buffer_text(&draft->path), '/');
    OWNED_BUFFER name = {0};
    buffer_printf(&name, "%.*soutseal-%d.part", slash ? (int)(slash + 1 - draft->path.data) : 0,
                  buffer_text(&draft->path), (int)getpid());
    if (buffer_check(&draft->path, err) < 0 || buffer_check(&name, err) < 0)
        return -1;

    draft->file = replaceable ? open(name.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                     exists ? status.st_mode & 0666 : 0666)
                              : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (draft->file < 0)
        return failure(draft, err);
    if (replaceable) {
        draft->temporary = name;
        name = (struct buffer){0};
    }
    return 0;
}

int draft_publish(struct draft *draft, struct error *err)
{
    bool moves = draft->temporary.size > 0;
    if ((moves && fsync(draft->file) < 0) || close(fd_take(&draft->file)) < 0 ||
        (moves && rename(draft->temporary.data, draft->path.data) < 0))
        return failure(draft, err);
    buffer_free(&draft->temporary);
    return 0;
}

void draft_discard(struct draft *draft)
{
    fd_close(&draft->file);
    if (draft->temporary.size > 0)
        unlink(draft->temporary.data);
    buffer_free(&draft->temporary);
    buffer_free(&draft->path);
}
