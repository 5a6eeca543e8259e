#include "executor/setup/host_mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "base/os/child.h"
#include "executor/init/protocol.h"

#define MOUNTS_FOLDER "mounts"
#define EMPTY_LAYER MOUNTS_FOLDER "/empty"
/* An image is shared and read-only, so the mount points are made in a layer above it. */
#define POINTS_LAYER MOUNTS_FOLDER "/points"

struct mount_point host_mounts_point(const struct buffer *mounts, const struct host_mount *mount)
{
    struct mount_point point;
    snprintf(point.name, sizeof point.name, MOUNTS_FOLDER "/%td",
             mount - (const struct host_mount *)mounts->data);
    return point;
}

bool host_mounts_is_same(const struct host_mount *mount, const struct stat *status)
{
    return status->st_dev == mount->device && status->st_ino == mount->inode &&
           (mount->is_folder ? S_ISDIR(status->st_mode) : S_ISREG(status->st_mode));
}

bool host_mounts_make_path(int dir, const char *path, bool is_folder)
{
    char part[PATH_MAX];
    path += strspn(path, "/");
    for (size_t size = 0; path[size];) {
        size += 1 + strcspn(path + size + 1, "/");
        snprintf(part, sizeof part, "%.*s", (int)size, path);
        bool made = path[size] || is_folder
                        ? mkdirat(dir, part, 0755) == 0 && fchmodat(dir, part, 0755, 0) == 0
                        : mknodat(dir, part, S_IFREG | 0644, 0) == 0;
        if (!made && errno != EEXIST)
            return false;
    }
    return true;
}

/* Each component of the path is examined only after its parents are known to be folders. */
static int check_point(const char *root, const struct host_mount *mount, struct error *err)
{
    const char *path = mount->target;
    for (size_t size = 0; path[size];) {
        OWNED_BUFFER part = {0};
        struct stat status;
        size += 1 + strcspn(path + size + 1, "/");
        buffer_printf(&part, "%s%.*s", root, (int)size, path);
        if (buffer_check(&part, err) < 0)
            return -1;
        if (lstat(part.data, &status) < 0)
            return errno == ENOENT ? 0 : error_errno(err, errno, "cannot look at the image");
        if (S_ISLNK(status.st_mode))
            return error_set(err, ERROR_REFUSED, "%s " INIT_LINKED_POINT "; " HOST_MOUNTS_ADVICE,
                             path);
        if (S_ISDIR(status.st_mode) != (path[size] || mount->is_folder))
            return error_set(
                err, ERROR_REFUSED,
                "%s cannot be mounted, since %.*s is a %s in the image; " HOST_MOUNTS_ADVICE, path,
                (int)size, path, S_ISDIR(status.st_mode) ? "folder" : "file");
    }
    return 0;
}

int host_mounts_make_points(const struct container_spec *spec, struct error *err)
{
    if (spec->mounts.size == 0 && !spec->root)
        return 0;
    OWNED_FD dir = dir_open(AT_FDCWD, spec->folder);
    bool made = !spec->root || host_mounts_make_path(dir, HOST_MOUNTS_ROOT, true);
    if (spec->mounts.size > 0)
        made = made && host_mounts_make_path(dir, EMPTY_LAYER, true) &&
               host_mounts_make_path(dir, POINTS_LAYER, true);
    OWNED_FD points = made && spec->mounts.size > 0 ? dir_open(dir, POINTS_LAYER) : -1;
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts) {
        if (spec->root && check_point(spec->root, mount, err) < 0)
            return -1;
        made = made &&
               host_mounts_make_path(dir, host_mounts_point(&spec->mounts, mount).name,
                                     mount->is_folder) &&
               (!spec->root || host_mounts_make_path(points, mount->target, mount->is_folder));
    }
    return made ? 0 : error_errno(err, errno, "cannot prepare the mounts");
}

/* Mounts `source` at `point`, as an overlay if a layer is given `above` or `below` it, and
 * otherwise as a bind. The source is named by its descriptor, because an overlay's options cannot
 * quote a path. */
static void stage(int source, const char *point, const char *above, const char *below, int error_fd)
{
    char path[32];
    char layers[96];
    snprintf(path, sizeof path, "/proc/self/fd/%d", source);
    snprintf(layers, sizeof layers, "lowerdir=%s:%s", above ?: path, below ?: path);
    int result = above || below
                     ? mount("overlay", point, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, layers)
                     : mount(path, point, NULL, MS_BIND, NULL);
    child_require(result == 0, error_fd, "stage a mount");
}

void host_mounts_stage(const struct container_spec *spec, int error_fd)
{
    if (spec->root) {
        OWNED_FD root = open(spec->root, O_PATH | O_CLOEXEC);
        child_require(root >= 0, error_fd, "find the image");
        stage(root, HOST_MOUNTS_ROOT, spec->mounts.size > 0 ? POINTS_LAYER : NULL, NULL, error_fd);
    }
    BUFFER_EACH (const struct host_mount, item, &spec->mounts) {
        /* The source must still be the file that the broker checked. */
        struct stat status = {0};
        OWNED_FD source = open(item->source, O_PATH | O_CLOEXEC);
        child_require(source >= 0 && fstat(source, &status) == 0, error_fd, "find a mount");
        errno = ESTALE;
        child_require(host_mounts_is_same(item, &status), error_fd, "find a mount");
        stage(source, host_mounts_point(&spec->mounts, item).name, NULL,
              item->is_folder ? EMPTY_LAYER : NULL, error_fd);
    }
}

const char *host_mounts_find_advice(const char *output)
{
    if (strstr(output, "cannot find a mount"))
        return "a path given to --mount was replaced meanwhile; try again";
    if (strstr(output, "cannot stage"))
        return "a socket or FIFO under --mount would be a way out without a read-only overlay, "
               "which cannot be made here; " HOST_MOUNTS_ADVICE;
    return NULL;
}
