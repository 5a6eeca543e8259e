#include "executor/mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "base/child.h"

#define MOUNTS_FOLDER "mounts"
#define EMPTY_LAYER MOUNTS_FOLDER "/empty"

struct mount_point mounts_point(const struct buffer *mounts, const struct job_mount *mount)
{
    struct mount_point point;
    snprintf(point.name, sizeof point.name, MOUNTS_FOLDER "/%td",
             mount - (const struct job_mount *)mounts->data);
    return point;
}

static bool make_folder(int dir, const char *name)
{
    return mkdirat(dir, name, 0755) == 0 && fchmodat(dir, name, 0755, 0) == 0;
}

int mounts_make_points(const struct job *job, struct error *err)
{
    if (job->mounts.size == 0)
        return 0;
    OWNED_FD dir = dir_open(AT_FDCWD, job->folder);
    bool made = make_folder(dir, MOUNTS_FOLDER) && make_folder(dir, EMPTY_LAYER);
    BUFFER_EACH (const struct job_mount, mount, &job->mounts) {
        struct mount_point point = mounts_point(&job->mounts, mount);
        made = made && (mount->is_folder ? make_folder(dir, point.name)
                                         : mknodat(dir, point.name, S_IFREG | 0644, 0) == 0);
    }
    return made ? 0 : error_errno(err, errno, "cannot prepare the mounts");
}

void mounts_stage(const struct buffer *mounts, int complaints)
{
    BUFFER_EACH (const struct job_mount, item, mounts) {
        /* By descriptor from here on, and only if it is still what the broker checked. */
        struct stat status = {0};
        OWNED_FD source = open(item->source, O_PATH | O_CLOEXEC);
        child_require(source >= 0 && fstat(source, &status) == 0, complaints, "find a mount");
        errno = ESTALE;
        child_require(status.st_dev == item->device && status.st_ino == item->inode &&
                          (item->is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode)),
                      complaints, "find a mount");

        char path[32];
        char layers[64];
        snprintf(path, sizeof path, "/proc/self/fd/%d", source);
        snprintf(layers, sizeof layers, "lowerdir=%s:" EMPTY_LAYER, path);
        struct mount_point point = mounts_point(mounts, item);
        int result = item->is_folder ? mount("overlay", point.name, "overlay",
                                             MS_RDONLY | MS_NOSUID | MS_NODEV, layers)
                                     : mount(path, point.name, NULL, MS_BIND, NULL);
        child_require(result == 0, complaints, "stage a mount");
    }
}

const char *mounts_find_cure(const char *said)
{
    if (strstr(said, "cannot find a mount"))
        return "a path given to --mount was replaced meanwhile; try again";
    if (strstr(said, "cannot stage"))
        return "a socket or FIFO under --mount would be a way out without a read-only overlay, "
               "which cannot be made here; copy the files in with -i NAME=PATH";
    return NULL;
}
