#include "executor/setup/overlaid_folders.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/os/child.h"
#include "executor/setup/host_mounts.h"

#define WORK_ENDING ".work"

enum {
    WALK_FDS = 8,
};

bool overlaid_folders_exist(const struct overlaid_folders *overlaid)
{
    return overlaid->paths.size > 0 || overlaid->image_home.size > 0;
}

bool overlaid_folders_need_points(const struct container_spec *spec)
{
    for (const char *path = NULL; (path = buffer_next_item(&spec->overlaid.paths, path));) {
        char whole[PATH_MAX];
        snprintf(whole, sizeof whole, "%s%s", spec->root, path);
        if (access(whole, F_OK) < 0)
            return true;
    }
    return false;
}

bool overlaid_folders_hold_a_mount(const struct container_spec *spec, const char *path)
{
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts)
        if (dir_contains(path, mount->target))
            return true;
    return false;
}

bool overlaid_folders_is_home(const struct overlaid_folders *overlaid, const char *path)
{
    return strcmp(path, buffer_text(&overlaid->image_home)) == 0;
}

struct overlaid_point overlaid_folders_point(const struct overlaid_folders *overlaid,
                                             const char *path)
{
    struct overlaid_point point;
    snprintf(point.name, sizeof point.name, OVERLAID_FOLDERS_STAGE "/%td",
             path - overlaid->paths.data);
    return point;
}

static int open_as_own_folder(int parent, const char *name)
{
    int dir = dir_open_forced(parent, name, S_IRWXU, &(struct stat){0});
    if (dir >= 0)
        return dir;
    uid_t owner = engine_host_id();
    bool made = (unlinkat(parent, name, 0) == 0 || errno == ENOENT) &&
                mkdirat(parent, name, 0755) == 0 && fchmodat(parent, name, 0755, 0) == 0 &&
                fchownat(parent, name, owner, owner, AT_SYMLINK_NOFOLLOW) == 0;
    return made ? dir_open(parent, name) : -1;
}

bool overlaid_folders_make_upper(int dir, const char *path)
{
    char names[PATH_MAX];
    snprintf(names, sizeof names, OVERLAID_FOLDERS_NAME "%s", path);
    OWNED_FD at = dir_open(dir, WORKSPACE_HOME);
    for (char *rest = names, *name; at >= 0 && (name = strsep(&rest, "/"));) {
        OWNED_FD parent = fd_take(&at);
        at = open_as_own_folder(parent, name);
    }
    return at >= 0;
}

static bool make_point(int dir, const char *point)
{
    char work[sizeof(struct overlaid_point) + sizeof WORK_ENDING];
    snprintf(work, sizeof work, "%s" WORK_ENDING, point);
    return host_mounts_make_path(dir, point, true) && host_mounts_make_path(dir, work, true);
}

int overlaid_folders_prepare(const struct container_spec *spec, struct error *err)
{
    const struct overlaid_folders *overlaid = &spec->overlaid;
    if (!overlaid_folders_exist(overlaid))
        return 0;
    OWNED_FD dir = dir_open(AT_FDCWD, spec->folder);
    bool made = make_point(dir, OVERLAID_FOLDERS_HOME);
    for (const char *path = NULL; made && (path = buffer_next_item(&overlaid->paths, path));)
        made = make_point(dir, overlaid_folders_point(overlaid, path).name) &&
               (overlaid_folders_is_home(overlaid, path) || overlaid_folders_make_upper(dir, path));
    return made ? 0 : error_errno(err, errno, "cannot prepare the image's writable folders");
}

/* The remaining functions run in the forked child. */

/* A link in the image must not lead a mount to the host's files. */
static int open_in_image(const char *path)
{
    OWNED_FD dir = open(HOST_MOUNTS_ROOT, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

struct fd_path {
    char text[32];
};

static struct fd_path path_of(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d/.", fd);
    return path;
}

static bool stage_overlay(int lower, const char *upper, const char *point)
{
    char work[sizeof(struct overlaid_point) + sizeof WORK_ENDING];
    snprintf(work, sizeof work, "%s" WORK_ENDING, point);
    return host_mounts_stage_writable(path_of(lower).text, upper, work, point);
}

static bool stage_bind(const char *source, const char *point)
{
    return mount(source, point, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static int stop_at_file(const char *path, const struct stat *status, int kind, struct FTW *at)
{
    return kind != FTW_D;
}

static bool stage_folder(int lower, const char *path, const char *point)
{
    char upper[PATH_MAX];
    snprintf(upper, sizeof upper, OVERLAID_FOLDERS_UPPERS "%s", path);
    return stage_overlay(lower, upper, point) ||
           (nftw(path_of(lower).text, stop_at_file, WALK_FDS, FTW_PHYS) == 0 &&
            stage_bind(upper, point));
}

/* The upper layers in home are covered, so that the code changes them only through their
 * overlays. */
static bool stage_home(const struct container_spec *spec, bool has_uppers)
{
    const struct buffer *path = &spec->overlaid.image_home;
    OWNED_FD lower = path->size > 0 ? open_in_image(path->data) : -1;
    return ((lower >= 0 && stage_overlay(lower, WORKSPACE_HOME, OVERLAID_FOLDERS_HOME)) ||
            stage_bind(WORKSPACE_HOME, OVERLAID_FOLDERS_HOME)) &&
           (!has_uppers || mount("tmpfs", OVERLAID_FOLDERS_HOME "/" OVERLAID_FOLDERS_NAME, "tmpfs",
                                 MS_RDONLY | MS_NOSUID | MS_NODEV, "mode=0555") == 0);
}

void overlaid_folders_stage(const struct container_spec *spec, int error_fd)
{
    const struct overlaid_folders *overlaid = &spec->overlaid;
    if (!overlaid_folders_exist(overlaid))
        return;
    const char *second_home = NULL;
    bool has_uppers = false;
    for (const char *path = NULL; (path = buffer_next_item(&overlaid->paths, path));) {
        struct overlaid_point point = overlaid_folders_point(overlaid, path);
        OWNED_FD lower = overlaid_folders_hold_a_mount(spec, path) ? -1 : open_in_image(path);
        if (lower >= 0 && overlaid_folders_is_home(overlaid, path))
            second_home = path;
        else if (lower >= 0 && stage_folder(lower, path, point.name))
            has_uppers = true;
        else
            child_require(rmdir(point.name) == 0, error_fd, "leave a folder read-only");
    }
    /* Home comes after the overlays whose layers it holds, or the kernel would log a warning. */
    child_require(
        stage_home(spec, has_uppers) &&
            (!second_home ||
             stage_bind(OVERLAID_FOLDERS_HOME, overlaid_folders_point(overlaid, second_home).name)),
        error_fd, "mount the run's home");
}
