#include "executor/cgroup/cgroup_parent.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/os/dir.h"
#include "base/os/mount_table.h"

#define BROKER_LEAF "outseal-broker"

enum {
    SCOPE_PATIENCE_MS = 5000,
};

static const struct {
    const char *name;
    const char *v1_setting; /* a kernel can have the controller and lack the feature */
} controllers[CONTROLLER_COUNT] = {
    [CONTROLLER_MEMORY] = {"memory", "memory.limit_in_bytes"},
    [CONTROLLER_CPU] = {"cpu", "cpu.cfs_quota_us"},
    [CONTROLLER_PIDS] = {"pids", "tasks"},
    [CONTROLLER_FREEZER] = {"freezer", "tasks"},
};

static bool lists(const char *list, const char *separators, const char *word)
{
    for (const char *at = list; *at; at += strspn(at, separators)) {
        size_t size = strcspn(at, separators);
        if (size == strlen(word) && strncmp(at, word, size) == 0)
            return true;
        at += size;
    }
    return false;
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end && end[1] ? end + 1 : NULL;
}

struct host {
    pid_t pid; /* or 0 for this process */
    struct buffer cgroups;
    struct mount_table mounts;
};

static void host_free(struct host *host)
{
    buffer_free(&host->cgroups);
    mount_table_free(&host->mounts);
}

/* A host that lacks these files has no cgroups to offer. One that is short of memory still has. */
static int host_read(struct host *host, struct error *err)
{
    struct error ignored;
    char path[32] = "/proc/self/cgroup";
    if (host->pid)
        snprintf(path, sizeof path, "/proc/%d/cgroup", host->pid);
    host_free(host);
    io_read_file(AT_FDCWD, path, SIZE_MAX, &host->cgroups, &ignored);
    mount_table_read(&host->mounts, &ignored);
    return host->cgroups.failed || host->mounts.text.failed || host->mounts.lines.failed
               ? error_memory(err)
               : 0;
}

/* In both of these, a NULL controller means the unified hierarchy. */
static bool find_membership(const struct host *host, const char *controller, char own[PATH_MAX])
{
    for (const char *line = buffer_text(&host->cgroups); line; line = next_line(line)) {
        char names[256];
        if (controller ? sscanf(line, "%*[0-9]:%255[^:]:%4095[^\n]", names, own) == 2 &&
                             lists(names, ",", controller)
                       : sscanf(line, "0::%4095[^\n]", own) == 1)
            return true;
    }
    return false;
}

static int open_own(const struct host *host, const char *controller, char path[PATH_MAX])
{
    char own[PATH_MAX];
    if (!find_membership(host, controller, own) || strncmp(own, "/..", 3) == 0)
        return -1;
    BUFFER_EACH (const struct mount_line, mount, &host->mounts.lines) {
        if (strcmp(mount->type, controller ? "cgroup" : "cgroup2") != 0 ||
            (controller && !lists(mount->settings, ",", controller)) ||
            !dir_contains(mount->root, own))
            continue;
        const char *beneath = own + (strcmp(mount->root, "/") == 0 ? 0 : strlen(mount->root));
        OWNED_FD dir = snprintf(path, PATH_MAX, "%s%s", mount->point, beneath) < PATH_MAX
                           ? dir_open(AT_FDCWD, path)
                           : -1;
        /* The mount may be listed, and yet be covered by another. */
        if (dir >= 0 && faccessat(dir, "cgroup.procs", F_OK, 0) == 0)
            return fd_take(&dir);
    }
    return -1;
}

static bool is_writable(int dir, const char *name)
{
    return dir >= 0 && faccessat(dir, name, W_OK, AT_EACCESS) == 0;
}

static bool setting_lists(int dir, const char *name, const char *word)
{
    char text[256];
    return io_read_setting(dir, name, text, sizeof text) == 0 && lists(text, " \n", word);
}

static void step_back(int dir)
{
    for (size_t i = 0; i < CONTROLLER_FREEZER; i++)
        io_write_setting(dir, "cgroup.subtree_control", "-%s", controllers[i].name);
    io_write_setting(dir, "cgroup.procs", "0");
    unlinkat(dir, BROKER_LEAF, AT_REMOVEDIR);
}

/* A v2 cgroup cannot both hold processes and limit its children. If this process is alone in its
 * own, it steps down into a leaf, and hands the controllers down. */
static bool step_aside(int dir)
{
    char members[64];
    char alone[32];
    snprintf(alone, sizeof alone, "%d\n", getpid());
    if (!is_writable(dir, "cgroup.subtree_control") ||
        io_read_setting(dir, "cgroup.procs", members, sizeof members) < 0 ||
        strcmp(members, alone) != 0 || mkdirat(dir, BROKER_LEAF, 0755) < 0)
        return false;
    bool any = false;
    if (io_write_setting(dir, BROKER_LEAF "/cgroup.procs", "0") == 0)
        for (size_t i = 0; i < CONTROLLER_FREEZER; i++)
            any |= io_write_setting(dir, "cgroup.subtree_control", "+%s", controllers[i].name) == 0;
    if (!any)
        step_back(dir);
    return any;
}

/* Goes through busctl, since linking libsystemd would slow every start. */
static bool ask_for_scope(const char *unit)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    /* clang-format off */
    const char *argv[] = {
        "busctl", "--user", "--timeout=5", "call", "org.freedesktop.systemd1",
        "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
        "ssa(sv)a(sa(sv))", unit, "fail",
        "3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    /* clang-format on */
    posix_spawn_file_actions_t quiet;
    if (posix_spawn_file_actions_init(&quiet) != 0)
        return false;
    for (int fd = 0; fd <= 2; fd++)
        posix_spawn_file_actions_addopen(&quiet, fd, "/dev/null", O_RDWR, 0);
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, argv[0], &quiet, NULL, (char **)argv, environ) == 0)
        while (waitpid(child, &status, 0) < 0 && errno == EINTR)
            ;
    posix_spawn_file_actions_destroy(&quiet);
    return status == 0;
}

/* Only from a scope, such as a login session or a terminal. A service keeps what it started. */
static bool join_user_scope(struct host *host)
{
    char own[PATH_MAX];
    char unit[64];
    snprintf(unit, sizeof unit, "outseal-%d-%llu.scope", getpid(), (unsigned long long)clock_ms());
    const char *kind = find_membership(host, NULL, own) ? strrchr(own, '.') : NULL;
    if (!kind || strcmp(kind, ".scope") != 0 || !getenv("XDG_RUNTIME_DIR") || !ask_for_scope(unit))
        return false;
    for (uint64_t end = clock_ms() + SCOPE_PATIENCE_MS; clock_ms() < end; clock_sleep_ms(1)) {
        host_read(host, &(struct error){0});
        if (strstr(buffer_text(&host->cgroups), unit))
            return true;
    }
    return false;
}

static void find_unified(struct host *host, struct cgroup_parent *home)
{
    char path[PATH_MAX];
    OWNED_FD dir = open_own(host, NULL, path);
    if (dir < 0)
        return;
    bool aside = false;
    if (!setting_lists(dir, "cgroup.subtree_control", "memory")) {
        aside = step_aside(dir);
        if (!aside && setting_lists(dir, "cgroup.controllers", "memory") && join_user_scope(host)) {
            fd_close(&dir);
            dir = open_own(host, NULL, path);
            aside = step_aside(dir);
        }
    }
    if (aside)
        memcpy(home->vacated, path, sizeof path);
    if (!is_writable(dir, ".") || !is_writable(dir, "cgroup.procs"))
        return;

    /* Every v2 cgroup can freeze, with no controller at all. */
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (home->of[i].path[0] ||
            (i != CONTROLLER_FREEZER &&
             !setting_lists(dir, "cgroup.subtree_control", controllers[i].name)))
            continue;
        memcpy(home->of[i].path, path, sizeof path);
        home->of[i].unified = true;
    }
}

static struct cgroup_parent held_home;
static bool is_held;

void cgroup_parent_hold(bool held)
{
    if (!held)
        cgroup_parent_leave(&held_home);
    is_held = held && cgroup_parent_find(&held_home, &(struct error){0}) == 0;
}

int cgroup_parent_find(struct cgroup_parent *home, struct error *err)
{
    if (is_held) {
        memcpy(home->of, held_home.of, sizeof home->of);
        return 0;
    }
    OWNED(host_free) struct host host = {0};
    if (host_read(&host, err) < 0)
        return -1;
    bool complete = true;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        OWNED_FD dir = open_own(&host, controllers[i].name, home->of[i].path);
        if (!is_writable(dir, ".") || faccessat(dir, controllers[i].v1_setting, F_OK, 0) < 0) {
            home->of[i].path[0] = '\0';
            complete = false;
        }
    }
    if (!complete)
        find_unified(&host, home);
    return 0;
}

void cgroup_parent_of(pid_t pid, struct cgroup_parent *home)
{
    OWNED(host_free) struct host host = {.pid = pid};
    host_read(&host, &(struct error){0});
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        OWNED_FD v1 = open_own(&host, controllers[i].name, home->of[i].path);
        OWNED_FD v2 = v1 < 0 ? open_own(&host, NULL, home->of[i].path) : -1;
        home->of[i].unified = v2 >= 0;
        if (v1 < 0 && v2 < 0)
            home->of[i].path[0] = '\0';
    }
}

void cgroup_parent_leave(struct cgroup_parent *home)
{
    OWNED_FD dir = home->vacated[0] ? dir_open(AT_FDCWD, home->vacated) : -1;
    if (dir >= 0)
        step_back(dir);
    home->vacated[0] = '\0';
}
