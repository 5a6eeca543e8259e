#include "executor/setup/mounts_in_home.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "executor/setup/standard_mounts.h"

/* Opens the folder that holds `path`, which lies beneath STANDARD_HOME, and follows no link. */
static int open_parent(const struct container_spec *spec, const char *path)
{
    OWNED_FD folder = dir_open(AT_FDCWD, spec->folder);
    OWNED_FD dir = dir_open(folder, WORKSPACE_HOME);
    path += strlen(STANDARD_HOME "/");
    for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%.*s", (int)(slash - path), path);
        OWNED_FD parent = fd_take(&dir);
        dir = dir_open(parent, name);
    }
    return fd_take(&dir);
}

static int ensure(const struct container_spec *spec, const char *path, bool is_folder,
                  struct buffer *made, struct error *err)
{
    struct stat status;
    const char *name = strrchr(path, '/') + 1;
    OWNED_FD dir = open_parent(spec, path);
    if (dir >= 0 && fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return (is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode))
                   ? 0
                   : error_set(err, ERROR_REFUSED,
                               "--mount needs a %s at %s, where home has something else; remove "
                               "that, or add --no-home",
                               is_folder ? "folder" : "file", path);
    uid_t owner = engine_host_id();
    if (dir < 0 || (is_folder ? mkdirat(dir, name, 0) : mknodat(dir, name, S_IFREG, 0)) < 0 ||
        fchmodat(dir, name, is_folder ? 0755 : 0644, 0) < 0 ||
        fchownat(dir, name, owner, owner, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, errno, "cannot make the mount point %s", path);
    buffer_append_item(made, path);
    return buffer_check(made, err);
}

static int prepare_one(const struct container_spec *spec, const struct host_mount *mount,
                       struct buffer *made, struct error *err)
{
    const char *target = mount->target;
    if (dir_contains(target, STANDARD_HOME))
        return error_set(err, ERROR_REFUSED,
                         "a container has its own " STANDARD_HOME
                         "; name what is needed inside %s, or add --no-home",
                         target);
    if (!dir_contains(STANDARD_HOME, target))
        return 0;
    for (size_t size = strlen(STANDARD_HOME); target[size];) {
        char path[PATH_MAX];
        size += 1 + strcspn(target + size + 1, "/");
        snprintf(path, sizeof path, "%.*s", (int)size, target);
        if (ensure(spec, path, target[size] || mount->is_folder, made, err) < 0)
            return -1;
    }
    return 0;
}

int mounts_in_home_prepare(const struct container_spec *spec, struct buffer *made,
                           struct error *err)
{
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts)
        if (spec->home && prepare_one(spec, mount, made, err) < 0)
            return -1;
    return 0;
}

static void remove_if_empty(const struct container_spec *spec, const char *path)
{
    struct stat status;
    const char *name = strrchr(path, '/') + 1;
    OWNED_FD dir = open_parent(spec, path);
    if (dir >= 0 && fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (S_ISDIR(status.st_mode) || status.st_size == 0))
        unlinkat(dir, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
}

/* The list is read from its end, so that a folder comes after what it holds. */
void mounts_in_home_clean_up(const struct container_spec *spec, struct buffer *made)
{
    while (made->size > 0) {
        const char *before = memrchr(made->data, '\0', made->size - 1);
        const char *last = before ? before + 1 : made->data;
        remove_if_empty(spec, last);
        buffer_truncate(made, (size_t)(last - made->data));
    }
    buffer_free(made);
}
