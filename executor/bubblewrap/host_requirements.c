#include "executor/bubblewrap/host_requirements.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "executor/setup/host_mounts.h"

int host_requirements_kernel(struct error *err)
{
    struct utsname system;
    if (uname(&system) < 0)
        return error_errno(err, errno, "cannot read the kernel's version");
    if (strverscmp(system.release, "5.14") < 0)
        return error_set(err, ERROR_REFUSED,
                         "Linux %s cannot limit a container's processes; use 5.14 or newer",
                         system.release);
    return 0;
}

int host_requirements_find_bubblewrap(struct buffer *path, struct error *err)
{
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/usr/local/bin:/usr/bin:/bin"; *at;) {
        int size = (int)strcspn(at, ":");
        buffer_truncate(path, 0);
        buffer_printf(path, "%.*s/bwrap", size, at);
        /* A relative folder in PATH is skipped, because `outseal get` could have just filled it
         * with a run's files. */
        if (at[0] == '/' && !path->failed && access(path->data, X_OK) == 0)
            return 0;
        at += size + (at[size] == ':');
    }
    return error_set(
        err, ERROR_REFUSED,
        "bwrap is not on PATH; install bubblewrap 0.8 or newer (apt install bubblewrap)");
}

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return io_read_setting(AT_FDCWD, path, text, sizeof text) == 0 && strcmp(text, value) == 0;
}

static bool apparmor_restricts(void)
{
    return setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
}

/* Words a command that installs the profile from packaging/apparmor for this program's path. A
 * profile for bwrap itself would open user namespaces to every program that starts bwrap, and would
 * replace Ubuntu's own profile. Each copy of Outseal needs its own profile name, so the name
 * includes a hash of the path. */
static const char *apparmor_advice(struct buffer *room)
{
    /* Neither the shell nor AppArmor gives these characters a special meaning. */
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789/._+- ";
    OWNED_MEMORY char *path = realpath("/proc/self/exe", NULL);
    uint32_t hash = 0;
    for (const char *at = path; at && *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    buffer_printf(room,
                  "AppArmor forbids user namespaces here; allow them for this program alone with: "
                  "echo 'abi <abi/4.0>, profile outseal-%08x \"%s\" flags=(unconfined) "
                  "{ userns, }' | sudo tee /etc/apparmor.d/outseal-%08x | sudo apparmor_parser -r",
                  hash, path && !path[strspn(path, plain)] ? path : "/PATH/OF/outseal", hash);
    return buffer_text(room);
}

static const char *find_advice(const char *output, struct buffer *room)
{
    if (strstr(output, "stage mounts in a user namespace") && apparmor_restricts())
        return apparmor_advice(room);
    if (host_mounts_find_advice(output))
        return host_mounts_find_advice(output);
    if (strstr(output, "Unknown option"))
        return "this bubblewrap is too old; install 0.8 or newer";
    if (strstr(output, "cannot run bwrap"))
        return "install bubblewrap where every user can run it";
    if (strstr(output, "cannot drop root") || strstr(output, "cannot make a mount namespace"))
        return "root here lacks the privilege to drop to another user; run as an ordinary user";
    if (setting_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "user namespaces are turned off; allow some with "
               "'sysctl user.max_user_namespaces=4096'";
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "user namespaces are turned off; allow them with "
               "'sysctl kernel.unprivileged_userns_clone=1'";
    if (apparmor_restricts())
        return apparmor_advice(room);
    if (strstr(output, "mount proc"))
        return "an outer container masks parts of /proc; start it with "
               "'--security-opt systempaths=unconfined', or give a pod 'hostUsers: false' and "
               "'procMount: Unmasked'";
    if (strstr(output, "namespace") || strstr(output, "uid map") || strstr(output, "RTM_NEWADDR"))
        return "user namespaces are forbidden or used up here; let bubblewrap make them in the "
               "AppArmor or seccomp profile that holds this process, or raise "
               "user.max_user_namespaces";
    return "'outseal doctor' shows what this host can do";
}

int host_requirements_explain(const char *output, struct error *err)
{
    OWNED_BUFFER room = {0};
    int line = (int)strcspn(output, "\n");
    return error_set(err, ERROR_REFUSED, "cannot start a container (%.*s): %s", line ? line : 64,
                     line ? output : "bwrap gave no reason", find_advice(output, &room));
}
