#include "executor/setup/host_image.h"

#include <glob.h>

#include "base/os/dir.h"

/* /etc holds credentials in unexpected places (pip.conf, npmrc, gitconfig, ssl/private), so only
 * the entries that programs need are shared. */
static const char *const shared[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/os-release",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/fonts",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/protocols",
    "/etc/services",
    "/etc/R",
    "/etc/java-*-openjdk",
};

/* Without this callback, glob would treat a folder as empty when it lacks the memory to open it. */
static int is_out_of_memory(const char *folder, int code)
{
    return code == ENOMEM;
}

void host_image_paths(struct buffer *paths)
{
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        glob_t found = {0};
        int result = glob(shared[i], 0, is_out_of_memory, &found);
        if (result == GLOB_NOSPACE || result == GLOB_ABORTED) {
            paths->failed = true;
            error_note_out_of_memory();
        }
        for (size_t j = 0; result == 0 && j < found.gl_pathc; j++)
            buffer_append_item(paths, found.gl_pathv[j]);
        globfree(&found);
    }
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
