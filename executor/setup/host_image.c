#include "executor/setup/host_image.h"

#include <linux/limits.h>

#include "base/os/dir.h"

static const char *const whole_folders[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    /* These hold parts of installed programs, and are too large to copy into the snapshot. */
    "/var/lib/gems",
    "/var/lib/mecab",
    "/var/lib/texmf",
};

const char *const host_image_snapshot_parts[] = {"/etc", "/opt", "/var/cache", "/var/lib", NULL};

bool host_image_takes_from_snapshot(const char *path)
{
    for (const char *const *part = host_image_snapshot_parts; *part; part++)
        if (dir_contains(*part, path))
            return true;
    return dir_contains(HOST_IMAGE_LOCAL_ETC, path);
}

void host_image_paths(struct buffer *paths)
{
    for (size_t i = 0; i < COUNT_OF(whole_folders); i++)
        if (access(whole_folders[i], F_OK) == 0)
            buffer_append_item(paths, whole_folders[i]);
}

bool host_image_exposes(const char *path)
{
    OWNED_BUFFER paths = {0};
    host_image_paths(&paths);
    for (const char *item = NULL; !paths.failed && (item = buffer_next_item(&paths, item));) {
        char real[PATH_MAX];
        if (dir_contains(item, path) || (realpath(item, real) && dir_contains(real, path)))
            return true;
    }
    return paths.failed;
}

bool host_image_lacks_python(void)
{
    return access("/usr/bin/python", F_OK) < 0 && access("/usr/local/bin/python", F_OK) < 0 &&
           (access("/usr/bin/python3", X_OK) == 0 || access("/usr/local/bin/python3", X_OK) == 0);
}
