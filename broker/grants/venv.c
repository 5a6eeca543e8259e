#include "broker/grants/venv.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/home.h"
#include "base/os/dir.h"
#include "broker/grants/environment.h"
#include "broker/grants/mount.h"
#include "executor/setup/host_image.h"

enum {
    MAX_LINKS = 40,
    MAX_SETTINGS_BYTES = 64 * 1024,
};

static void drop_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        slash[slash == path] = '\0';
}

/* Goes from the folder `path` along `step`, without following any link. */
static void move_along(char path[static PATH_MAX], const char *step)
{
    if (step[0] == '/')
        memcpy(path, "/", 2);
    for (const char *at = step; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        int size = (int)strcspn(at, "/");
        size_t end = path[1] ? strlen(path) : 0;
        if (size == 2 && strncmp(at, "..", 2) == 0)
            drop_last_name(path);
        else if (size != 1 || at[0] != '.')
            snprintf(path + end, PATH_MAX - end, "/%.*s", size, at);
    }
}

/* A mount is refused if it holds the user's working folder, home or data, which the user cannot
 * have meant to share. */
static int add_mount(const char *path, struct buffer *mounts, struct error *err)
{
    static const char *const private_folders[] = {".", "~", "~/.local/share"};
    char shown[PATH_MAX];
    if (host_image_exposes(path))
        return 0;
    for (const char *other = NULL; (other = buffer_next_item(mounts, other));)
        if (dir_contains(other, path))
            return 0;
    if (!realpath(path, shown))
        return error_errno(err, errno, "cannot find %s", path);
    for (size_t i = 0; i < COUNT_OF(private_folders); i++) {
        OWNED_BUFFER named = {0};
        char real[PATH_MAX];
        if (home_expand(&named, private_folders[i], &(struct error){0}) == 0 &&
            realpath(named.data, real) && dir_contains(shown, real))
            return error_set(err, ERROR_DENIED,
                             "it would show the code all of %s, which holds %s; keep the "
                             "environment in a folder of its own, as 'python -m venv .venv' does",
                             path, real);
    }
    buffer_append_item(mounts, path);
    return 0;
}

/* Finds the interpreter that the environment was made from, by the `home` in its pyvenv.cfg. The
 * environment's own interpreter may be a copy, and then leads nowhere. */
static bool find_maker(const char *top, char maker[static PATH_MAX])
{
    OWNED_FD dir = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    OWNED_BUFFER settings = {0};
    buffer_printf(&settings, "\n");
    io_read_file(dir, "pyvenv.cfg", MAX_SETTINGS_BYTES, &settings, &(struct error){0});
    const char *line = strstr(buffer_text(&settings), "\nhome");
    if (!line || sscanf(line, " home = %4000[^\r\n]", maker) != 1 || maker[0] != '/')
        return false;
    move_along(maker, "python3");
    return access(maker, X_OK) == 0;
}

/* Mounts the installation that an interpreter belongs to, and each link on the way to it. */
static int add_interpreter(const char *interpreter, struct buffer *mounts, struct error *err)
{
    char installation[PATH_MAX];
    char step[PATH_MAX];
    if (!realpath(interpreter, installation))
        return error_errno(err, errno, "cannot find %s", interpreter);
    move_along(installation, "../..");
    snprintf(step, sizeof step, "%s", interpreter);
    for (size_t i = 0; i < MAX_LINKS; i++) {
        char above[PATH_MAX];
        char real[PATH_MAX];
        char target[PATH_MAX] = "";
        memcpy(above, step, sizeof above);
        move_along(above, "../..");
        bool is_within = realpath(above, real) && strcmp(real, installation) == 0;
        if (add_mount(is_within ? above : step, mounts, err) < 0)
            return -1;
        if (readlink(step, target, sizeof target - 1) < 0)
            break;
        drop_last_name(step);
        move_along(step, target);
    }
    return add_mount(installation, mounts, err);
}

static void add_path(const char *top, bool has_home, struct buffer *variables)
{
    OWNED_BUFFER standard = {0};
    OWNED_BUFFER path = {0};
    environment_add_standard(&standard, &(struct buffer){0}, has_home ? TRAIT_HOME : TRAIT_NO_HOME);
    buffer_printf(&path, "PATH=%s/bin:%s", top,
                  environment_find(variables, "PATH") ?: environment_find(&standard, "PATH") ?: "");
    buffer_append_item(variables, buffer_text(&path));
    variables->failed |= standard.failed || path.failed;
}

int venv_add(const char *folder, bool has_home, struct buffer *mounts, struct buffer *variables,
             struct error *err)
{
    OWNED_BUFFER given = {0};
    struct host_mount found = {0};
    char interpreter[PATH_MAX];
    if (home_expand(&given, folder, err) < 0 || mount_find(buffer_text(&given), &found, err) < 0)
        return -1;
    const char *top = found.target;
    memcpy(interpreter, top, sizeof interpreter);
    move_along(interpreter, "bin/python3");
    if (access(interpreter, X_OK) < 0)
        return error_set(err, ERROR_INVALID,
                         "%s has no bin/python3; name a virtual environment, such as .venv", top);
    if (strchr(top, ':'))
        return error_set(err, ERROR_INVALID, "%s has a colon, which PATH cannot hold; move it",
                         top);
    if (add_mount(top, mounts, err) < 0 || add_interpreter(interpreter, mounts, err) < 0 ||
        (find_maker(top, interpreter) && add_interpreter(interpreter, mounts, err) < 0))
        return -1;
    add_path(top, has_home, variables);
    return buffer_check(mounts, err) ?: buffer_check(variables, err);
}
