#include "executor/bubblewrap/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "executor/setup/host_mounts.h"
#include "executor/setup/overlaid_folders.h"

/* The id that a root broker drops to cannot enter the store, and bwrap finds everything by path. So
 * the container's folder is first bound over this folder, in a mount namespace that belongs to the
 * child. Every host has /sys, and bwrap needs nothing from it. */
#define STAGE "/sys"

bool launch_stages(const struct container_spec *spec)
{
    return engine_host_id() != (uid_t)-1 || spec->mounts.size > 0 || spec->root_layer ||
           overlaid_folders_exist(&spec->overlaid);
}

const char *launch_folder_path(const char *folder)
{
    return engine_host_id() == (uid_t)-1 ? folder : STAGE;
}

/* The functions from here to launch_start run in the forked child. */

static void stage_as_root(const struct launch *launch, int error_fd)
{
    child_require(
        unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
            mount(launch->spec->folder, STAGE, NULL, MS_BIND, NULL) == 0 && chdir(STAGE) == 0,
        error_fd, "make a mount namespace");
    host_mounts_stage(launch->spec, error_fd);
    child_drop_root(engine_host_id(), error_fd);
}

/* An ordinary user mounts inside a new user namespace, whose privileges end at the exec. */
static bool enter_user_namespace(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           io_write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") == 0 &&
           io_write_setting(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", user, user) == 0 &&
           io_write_setting(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", group, group) == 0;
}

static void stage_as_user(const struct launch *launch, int error_fd)
{
    child_require(enter_user_namespace() && chdir(launch->spec->folder) == 0, error_fd,
                  "stage mounts in a user namespace");
    host_mounts_stage(launch->spec, error_fd);
}

static _Noreturn void exec_bwrap(const struct launch *launch, char *const *argv)
{
    int error_fd = launch->fds[2];
    child_require(cgroup_enter(launch->cgroup) == 0, error_fd, "enter the cgroup");
    /* If the host itself runs out of memory, the kernel kills the container first. */
    io_write_setting(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    if (engine_host_id() != (uid_t)-1)
        stage_as_root(launch, error_fd);
    else if (launch_stages(launch->spec))
        stage_as_user(launch, error_fd);
    child_require(chdir("/") == 0, error_fd, "leave the job's folder");
    child_set_descriptors(launch->fds, launch->fd_count);
    execve(launch->program, argv, (char *[]){NULL});
    child_require(false, 2, "run bwrap");
    __builtin_unreachable();
}

int launch_start(const struct launch *launch, pid_t *pid, struct error *err)
{
    OWNED_BUFFER argv = {0};
    const char *word = NULL;
    do {
        word = buffer_next_item(launch->argv, word);
        buffer_append(&argv, &word, sizeof word);
    } while (word);
    if (buffer_check(&argv, err) < 0)
        return -1;
    *pid = child_fork(launch->fds[2], err);
    if (*pid == 0)
        exec_bwrap(launch, (char *const *)argv.data);
    return *pid < 0 ? -1 : 0;
}

bool launch_can_stage(void)
{
    if (engine_host_id() != (uid_t)-1)
        return true;
    int status = 0;
    pid_t trial = child_fork(STDERR_FILENO, &(struct error){0});
    if (trial == 0)
        _exit(!enter_user_namespace() || mount(NULL, "/", NULL, MS_SLAVE, NULL) < 0);
    if (trial > 0)
        child_wait(trial, &status);
    return status == 0;
}
