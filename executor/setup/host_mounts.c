#include "executor/setup/host_mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/os/child.h"
#include "base/os/overlay.h"
#include "executor/init/protocol.h"
#include "executor/setup/overlaid_folders.h"

#define MOUNTS_FOLDER "mounts"
#define EMPTY_LAYER MOUNTS_FOLDER "/empty"
/* An image is shared and read-only, so the mount points are made in a layer beneath it. */
#define POINTS_LAYER MOUNTS_FOLDER "/points"

#define OVERLAY_STEP "lay changes over the image"
#define OVERLAY_ADVICE "a writable root needs Linux's overlayfs, and a store on ext4, XFS or Btrfs"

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

static int refuse_point(const struct host_mount *mount, size_t size, const char *what,
                        struct error *err)
{
    return error_set(err, ERROR_REFUSED,
                     "%s cannot be mounted, since %.*s %s in the image; " HOST_MOUNTS_ADVICE,
                     mount->target, (int)size, mount->target, what);
}

/* Checks that nothing in a layer is in the way of a mount point, or hides the layers beneath. Each
 * component of the path is examined only after its parents are known to be folders. */
static int check_point(int dir, const char *layer, const struct host_mount *mount,
                       struct error *err)
{
    const char *path = mount->target;
    size_t opaque = 0; /* the length of the path of an opaque folder on the way */
    for (size_t size = 0; path[size];) {
        OWNED_BUFFER part = {0};
        struct stat status;
        size += 1 + strcspn(path + size + 1, "/");
        buffer_printf(&part, "%s%.*s", layer, (int)size, path);
        if (buffer_check(&part, err) < 0)
            return -1;
        if (fstatat(dir, part.data, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno != ENOENT)
                return error_errno(err, errno, "cannot look at the image");
            return opaque ? refuse_point(mount, opaque, "was replaced", err) : 0;
        }
        if (S_ISLNK(status.st_mode))
            return error_set(err, ERROR_REFUSED, "%s " INIT_LINKED_POINT "; " HOST_MOUNTS_ADVICE,
                             path);
        if (overlay_is_whiteout(&status))
            return refuse_point(mount, size, "was deleted", err);
        if (S_ISDIR(status.st_mode) != (path[size] || mount->is_folder))
            return refuse_point(mount, size, S_ISDIR(status.st_mode) ? "is a folder" : "is a file",
                                err);
        OWNED_FD folder = dir_open(dir, part.data);
        if (overlay_is_opaque(folder))
            opaque = size;
    }
    return 0;
}

/* The kernel mounts an overlay on a file system that cannot hold its marks, and then fails some
 * deletions. So the marks are tried first, in a folder that is removed again. */
static int make_work_folder(int dir, struct error *err)
{
    OWNED_FD work = dir_ensure(dir, WORKSPACE_WORK, 0700);
    OWNED_FD trial = work < 0 ? -1 : dir_ensure(work, "trial", 0700);
    if (trial < 0)
        return error_errno(err, errno, "cannot prepare the mounts");
    if (overlay_make_opaque(trial) < 0 || overlay_make_whiteout(trial, "whiteout") < 0)
        return error_set(
            err, ERROR_REFUSED,
            "the store's file system cannot hold an overlay's deletions (%s); " OVERLAY_ADVICE,
            strerrordesc_np(errno));
    return dir_remove(work, "trial") < 0 ? error_errno(err, errno, "cannot prepare the mounts") : 0;
}

static bool has_points(const struct container_spec *spec)
{
    return spec->mounts.size > 0 || overlaid_folders_need_points(spec);
}

int host_mounts_make_points(const struct container_spec *spec, struct error *err)
{
    if (spec->mounts.size == 0 && !spec->root)
        return 0;
    OWNED_FD dir = dir_open(AT_FDCWD, spec->folder);
    if (spec->writable_root && make_work_folder(dir, err) < 0)
        return -1;
    bool made = !spec->root || host_mounts_make_path(dir, HOST_MOUNTS_ROOT, true);
    bool needs_layer = has_points(spec);
    if (needs_layer)
        made = made && host_mounts_make_path(dir, EMPTY_LAYER, true) &&
               host_mounts_make_path(dir, POINTS_LAYER, true);
    OWNED_FD points = made && needs_layer ? dir_open(dir, POINTS_LAYER) : -1;
    for (const char *path = NULL;
         needs_layer && (path = buffer_next_item(&spec->overlaid.paths, path));)
        made = made && (overlaid_folders_hold_a_mount(spec, path) ||
                        host_mounts_make_path(points, path, true));
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts) {
        if ((spec->root && check_point(dir, spec->root, mount, err) < 0) ||
            (spec->root_layer && check_point(dir, WORKSPACE_ROOT, mount, err) < 0))
            return -1;
        made = made &&
               host_mounts_make_path(dir, host_mounts_point(&spec->mounts, mount).name,
                                     mount->is_folder) &&
               (!spec->root || host_mounts_make_path(points, mount->target, mount->is_folder));
    }
    return made ? 0 : error_errno(err, errno, "cannot prepare the mounts");
}

/* The functions from here to host_mounts_stage run in the forked child. A source is named by its
 * descriptor, because an overlay's options cannot quote a path. */

/* Mounts `source` at `point`, as an overlay if a layer is given `below` it, and otherwise as a
 * bind. Fails with errno set. */
static bool stage(int source, const char *point, const char *below)
{
    char layers[96];
    snprintf(layers, sizeof layers, "lowerdir=%s:%s", io_fd_path(source).text, below ?: "");
    int result = below
                     ? mount("overlay", point, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, layers)
                     : mount(io_fd_path(source).text, point, NULL, MS_BIND, NULL);
    return result == 0;
}

/* With `index=off`, a write to one name of a hard-linked file leaves the other names alone, as it
 * must where identical files were linked to save space. `volatile` spares every sync, since the
 * files are stored before anything relies on them. */
bool host_mounts_stage_writable(const char *lower, const char *upper, const char *work,
                                const char *point)
{
    char options[512];
    struct statvfs mounted = {0};
    snprintf(options, sizeof options,
             "lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off,xino=off,volatile", lower,
             upper, work);
    if (mount("overlay", point, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        return false;
    /* The kernel mounts the overlay read-only if it cannot use the work folder. */
    if (statvfs(point, &mounted) == 0 && !(mounted.f_flag & ST_RDONLY))
        return true;
    umount(point);
    errno = EROFS;
    return false;
}

static void stage_image(const struct container_spec *spec, int error_fd)
{
    OWNED_FD image = open(spec->root, O_PATH | O_CLOEXEC);
    child_require(image >= 0, error_fd, "find the image");
    bool layered = has_points(spec);
    if (!spec->root_layer) {
        /* A run can do without the mount points of its overlaid folders. */
        child_require((layered && stage(image, HOST_MOUNTS_ROOT, POINTS_LAYER)) ||
                          (spec->mounts.size == 0 && stage(image, HOST_MOUNTS_ROOT, NULL)),
                      error_fd, "stage a mount");
        return;
    }
    char lower[64];
    snprintf(lower, sizeof lower, "/proc/self/fd/%d%s", image, layered ? ":" POINTS_LAYER : "");
    if (spec->writable_root) {
        child_require(
            host_mounts_stage_writable(lower, WORKSPACE_ROOT, WORKSPACE_WORK, HOST_MOUNTS_ROOT),
            error_fd, OVERLAY_STEP);
        return;
    }
    char options[128];
    snprintf(options, sizeof options, "lowerdir=" WORKSPACE_ROOT ":%s,userxattr", lower);
    child_require(mount("overlay", HOST_MOUNTS_ROOT, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV,
                        options) == 0,
                  error_fd, OVERLAY_STEP);
}

void host_mounts_stage(const struct container_spec *spec, int error_fd)
{
    if (spec->root)
        stage_image(spec, error_fd);
    BUFFER_EACH (const struct host_mount, item, &spec->mounts) {
        /* The source must still be the file that the broker checked. */
        struct stat status = {0};
        OWNED_FD source = open(item->source, O_PATH | O_CLOEXEC);
        child_require(source >= 0 && fstat(source, &status) == 0, error_fd, "find a mount");
        errno = ESTALE;
        child_require(host_mounts_is_same(item, &status), error_fd, "find a mount");
        bool staged = stage(source, host_mounts_point(&spec->mounts, item).name,
                            item->is_folder ? EMPTY_LAYER : NULL);
        child_require(staged || item->is_optional, error_fd, "stage a mount");
    }
    overlaid_folders_stage(spec, error_fd);
}

const char *host_mounts_find_advice(const char *output)
{
    if (strstr(output, "cannot find a mount"))
        return "a path given to --mount was replaced meanwhile; try again";
    if (strstr(output, "cannot " OVERLAY_STEP))
        return OVERLAY_ADVICE;
    if (strstr(output, "cannot stage"))
        return "a socket or FIFO under --mount would be a way out without a read-only overlay, "
               "which cannot be made here; " HOST_MOUNTS_ADVICE;
    return NULL;
}
