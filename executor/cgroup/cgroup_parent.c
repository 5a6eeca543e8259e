#include "executor/cgroup/cgroup_parent.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/env_var.h"
#include "base/io.h"
#include "base/os/child.h"
#include "base/os/dir.h"
#include "base/os/mount_table.h"

#define BROKER_LEAF "outseal-broker"

enum {
    SCOPE_TIMEOUT_MS = 5000,
};

static const struct {
    const char *name;
    const char *v1_setting; /* A kernel can have the controller and still lack this file. */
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

struct proc_cgroups {
    pid_t pid; /* or 0 for this process */
    struct buffer cgroups;
    struct mount_table mounts;
};

static void proc_cgroups_free(struct proc_cgroups *proc)
{
    buffer_free(&proc->cgroups);
    mount_table_free(&proc->mounts);
}

/* A host that lacks these files has no cgroups to offer, which is not an error. A lack of memory is
 * an error, because the host may well have cgroups. */
static int proc_cgroups_read(struct proc_cgroups *proc, struct error *err)
{
    struct error ignored;
    char path[32] = "/proc/self/cgroup";
    if (proc->pid)
        snprintf(path, sizeof path, "/proc/%d/cgroup", proc->pid);
    proc_cgroups_free(proc);
    io_read_file(AT_FDCWD, path, SIZE_MAX, &proc->cgroups, &ignored);
    mount_table_read(&proc->mounts, &ignored);
    return proc->cgroups.failed || proc->mounts.text.failed || proc->mounts.lines.failed
               ? error_memory(err)
               : 0;
}

/* In this function and the next, a NULL controller means the unified hierarchy. */
static bool find_membership(const struct proc_cgroups *proc, const char *controller,
                            char own[PATH_MAX])
{
    for (const char *line = buffer_text(&proc->cgroups); line; line = next_line(line)) {
        char names[256];
        if (controller ? sscanf(line, "%*[0-9]:%255[^:]:%4095[^\n]", names, own) == 2 &&
                             lists(names, ",", controller)
                       : sscanf(line, "0::%4095[^\n]", own) == 1)
            return true;
    }
    return false;
}

static int open_own(const struct proc_cgroups *proc, const char *controller, char path[PATH_MAX])
{
    char own[PATH_MAX];
    if (!find_membership(proc, controller, own) || strncmp(own, "/..", 3) == 0)
        return -1;
    BUFFER_EACH (const struct mount_line, mount, &proc->mounts.lines) {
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

static void leave_leaf(int dir)
{
    for (size_t i = 0; i < CONTROLLER_FREEZER; i++)
        io_write_setting(dir, "cgroup.subtree_control", "-%s", controllers[i].name);
    io_write_setting(dir, "cgroup.procs", "0");
    unlinkat(dir, BROKER_LEAF, AT_REMOVEDIR);
}

/* A v2 cgroup cannot both hold processes and limit its children. If this process is alone in its
 * cgroup, it moves into a leaf and enables the controllers for the children. */
static bool enter_leaf(int dir)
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
        leave_leaf(dir);
    return any;
}

/* Fills `variable` with the assignment of XDG_RUNTIME_DIR by which busctl finds the user's bus.
 * Some programs, such as MCP clients, do not pass that variable on, so systemd's own place for the
 * folder is tried too. Returns false if the user has no such folder. */
static bool find_runtime_folder(char variable[static PATH_MAX])
{
    struct stat status;
    char usual[32];
    snprintf(usual, sizeof usual, "/run/user/%u", geteuid());
    const char *given = env_var_get("XDG_RUNTIME_DIR");
    snprintf(variable, PATH_MAX, "XDG_RUNTIME_DIR=%s", given ?: usual);
    return given ||
           (lstat(usual, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid());
}

/* The request goes through busctl, because linking libsystemd would slow every start. */
static bool ask_for_scope(const char *unit)
{
    char runtime_folder[PATH_MAX];
    char *only_folder[] = {runtime_folder, NULL};
    if (!find_runtime_folder(runtime_folder))
        return false;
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
    char **variables = env_var_get("XDG_RUNTIME_DIR") ? environ : only_folder;
    if (posix_spawnp(&child, argv[0], &quiet, NULL, (char **)argv, variables) == 0)
        child_wait(child, &status);
    posix_spawn_file_actions_destroy(&quiet);
    return status == 0;
}

/* The process moves only out of a scope, such as a login session or a terminal. A service must keep
 * the processes that it started. */
static bool join_user_scope(struct proc_cgroups *proc)
{
    char own[PATH_MAX];
    char unit[64];
    snprintf(unit, sizeof unit, "outseal-%d-%llu.scope", getpid(), (unsigned long long)clock_ms());
    const char *kind = find_membership(proc, NULL, own) ? strrchr(own, '.') : NULL;
    if (!kind || strcmp(kind, ".scope") != 0 || !ask_for_scope(unit))
        return false;
    for (uint64_t end = clock_ms() + SCOPE_TIMEOUT_MS; clock_ms() < end; clock_sleep_ms(1)) {
        proc_cgroups_read(proc, &(struct error){0});
        if (strstr(buffer_text(&proc->cgroups), unit))
            return true;
    }
    return false;
}

static void find_unified(struct proc_cgroups *proc, struct cgroup_parent *parent)
{
    char path[PATH_MAX];
    OWNED_FD dir = open_own(proc, NULL, path);
    if (dir < 0)
        return;
    bool in_leaf = false;
    if (!setting_lists(dir, "cgroup.subtree_control", "memory")) {
        in_leaf = enter_leaf(dir);
        if (!in_leaf && setting_lists(dir, "cgroup.controllers", "memory") &&
            join_user_scope(proc)) {
            fd_close(&dir);
            dir = open_own(proc, NULL, path);
            in_leaf = enter_leaf(dir);
        }
    }
    if (in_leaf)
        memcpy(parent->vacated, path, sizeof path);
    if (!is_writable(dir, ".") || !is_writable(dir, "cgroup.procs"))
        return;

    /* Every v2 cgroup can freeze, with no controller at all. */
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (parent->of[i].path[0] ||
            (i != CONTROLLER_FREEZER &&
             !setting_lists(dir, "cgroup.subtree_control", controllers[i].name)))
            continue;
        memcpy(parent->of[i].path, path, sizeof path);
        parent->of[i].unified = true;
    }
}

static struct cgroup_parent held_parent;
static bool is_held;

void cgroup_parent_hold(bool held)
{
    if (!held)
        cgroup_parent_leave(&held_parent);
    is_held = held && cgroup_parent_find(&held_parent, &(struct error){0}) == 0;
}

int cgroup_parent_find(struct cgroup_parent *parent, struct error *err)
{
    if (is_held) {
        memcpy(parent->of, held_parent.of, sizeof parent->of);
        return 0;
    }
    OWNED(proc_cgroups_free) struct proc_cgroups proc = {0};
    if (proc_cgroups_read(&proc, err) < 0)
        return -1;
    bool complete = true;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        OWNED_FD dir = open_own(&proc, controllers[i].name, parent->of[i].path);
        if (!is_writable(dir, ".") || faccessat(dir, controllers[i].v1_setting, F_OK, 0) < 0) {
            parent->of[i].path[0] = '\0';
            complete = false;
        }
    }
    if (!complete)
        find_unified(&proc, parent);
    return 0;
}

void cgroup_parent_of(pid_t pid, struct cgroup_parent *parent)
{
    OWNED(proc_cgroups_free) struct proc_cgroups proc = {.pid = pid};
    proc_cgroups_read(&proc, &(struct error){0});
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        OWNED_FD v1 = open_own(&proc, controllers[i].name, parent->of[i].path);
        OWNED_FD v2 = v1 < 0 ? open_own(&proc, NULL, parent->of[i].path) : -1;
        parent->of[i].unified = v2 >= 0;
        if (v1 < 0 && v2 < 0)
            parent->of[i].path[0] = '\0';
    }
}

void cgroup_parent_leave(struct cgroup_parent *parent)
{
    OWNED_FD dir = parent->vacated[0] ? dir_open(AT_FDCWD, parent->vacated) : -1;
    if (dir >= 0)
        leave_leaf(dir);
    parent->vacated[0] = '\0';
}
