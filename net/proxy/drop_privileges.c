#include "net/proxy/drop_privileges.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/os/child.h"
#include "net/egress/journal.h"

enum {
    /* The proxy's CPU time is not charged to the run, so the code must not get much. */
    NICENESS = 10,
};

/* These are all the rights in Landlock's first version. */
#define FIRST_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

/* The resolver finds its settings and modules here, and TLS finds its certificates. */
static const char *const system_paths[] = {"/etc", "/usr", "/lib", "/lib64", "/nix/store"};

static void allow_reading(int rules, const char *path)
{
    struct stat status;
    OWNED_FD target = open(path, O_PATH | O_CLOEXEC);
    if (target < 0 || fstat(target, &status) < 0)
        return;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = LANDLOCK_ACCESS_FS_READ_FILE |
                          (S_ISDIR(status.st_mode) ? LANDLOCK_ACCESS_FS_READ_DIR : 0),
        .parent_fd = target};
    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int restrict_file_access(const struct buffer *readable, struct error *err)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = FIRST_RIGHTS};
    OWNED_FD rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        allow_reading(rules, system_paths[i]);
    for (const char *path = NULL; (path = buffer_next_item(readable, path));)
        allow_reading(rules, path);
    /* These may be links into /run, to a file that is replaced when the network changes. */
    static const char *const settings[] = {"/etc/resolv.conf", "/etc/hosts"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        OWNED_MEMORY char *real = realpath(settings[i], NULL);
        if (real)
            allow_reading(rules, strncmp(real, "/run/", 5) == 0 ? dirname(real) : real);
    }
    if (syscall(SYS_landlock_restrict_self, rules, 0) < 0)
        return error_errno(err, errno, "cannot apply Landlock");
    return 0;
}

int drop_privileges(uid_t id, const struct buffer *readable, struct error *err)
{
    struct rlimit files;
    struct rlimit size;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || getrlimit(RLIMIT_FSIZE, &size) < 0)
        return error_errno(err, errno, "cannot read its limits");
    files.rlim_cur = files.rlim_max;
    size.rlim_cur = size.rlim_max =
        size.rlim_cur < JOURNAL_MAX_BYTES ? size.rlim_cur : JOURNAL_MAX_BYTES;
    setrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_FSIZE, &size);
    setpriority(PRIO_PROCESS, 0, NICENESS);

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, errno, "cannot give up new privileges");
    if (restrict_file_access(readable, err) < 0)
        return -1;
    if (id != (uid_t)-1)
        child_drop_root(id, STDERR_FILENO);
    /* The proxy holds secrets, so other processes must not read its memory. */
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? error_errno(err, errno, "cannot shield itself") : 0;
}
