#include "base/home.h"

#include <pwd.h>

#include "base/env_var.h"

int home_expand(struct buffer *to, const char *path, struct error *err)
{
    if (path[0] != '~' || (path[1] != '/' && path[1] != '\0')) {
        buffer_printf(to, "%s", path);
        return buffer_check(to, err);
    }
    char storage[4096];
    struct passwd account;
    struct passwd *found = NULL;
    const char *home = env_var_get("HOME");
    if (!home && getpwuid_r(geteuid(), &account, storage, sizeof storage, &found) == 0 && found)
        home = found->pw_dir;
    if (!home || !*home)
        return error_set(err, ERROR_INVALID,
                         "there is no home folder for %s; set HOME, or give a full path", path);
    buffer_printf(to, "%s%s", home, path + 1);
    return buffer_check(to, err);
}
