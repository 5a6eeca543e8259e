#include "executor/host_image.h"

#include <glob.h>

#include "base/dir.h"

/* /etc holds credentials in unexpected places (pip.conf, npmrc, gitconfig, ssl/private), so it is
 * shared by name, and only where programs break without it. */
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

const struct image_file host_image_files[IMAGE_FILE_COUNT] = {
    {"/etc/passwd", "root:x:0:0:root:/:/bin/sh\n"
                    "sandbox:x:" IMAGE_USER_ID ":" IMAGE_USER_ID ":Sandbox:/tmp:/bin/sh\n"
                    "nobody:x:65534:65534:nobody:/:/bin/sh\n"},
    {"/etc/group", "root:x:0:\nsandbox:x:" IMAGE_USER_ID ":\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost " IMAGE_HOSTNAME "\n::1 localhost\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
};

const char *const host_image_environment[] = {
    /* What an earlier step installed comes last, so that it cannot stand in for a system tool. */
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/outbox/.local/bin",
    "HOME=/tmp",
    "USER=sandbox",
    "LANG=C.UTF-8",
    "TZ=UTC",
    "EMAIL=sandbox@outseal.invalid", /* git will not commit without one */
    "PYTHONUNBUFFERED=1",
    "MPLBACKEND=Agg",
    /* pip turns to the user's folder when /usr is read-only, and still serves a venv. */
    "PYTHONUSERBASE=/outbox/.local",
    "PIP_BREAK_SYSTEM_PACKAGES=1",
    "PIP_DISABLE_PIP_VERSION_CHECK=1",
    NULL,
};

void host_image_paths(struct buffer *paths)
{
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        glob_t found = {0};
        int result = glob(shared[i], 0, NULL, &found);
        paths->failed |= result == GLOB_NOSPACE;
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
