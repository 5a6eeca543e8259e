#include "executor/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* A store is closed to the id that a root broker drops to, and bubblewrap finds everything by
 * path. So the job's folder is first bound here, in a mount namespace of the child's own. Every
 * host has this folder, and nothing on the way into the container needs what it covers. */
#define STAGE "/sys"

const char *launch_folder_path(const char *folder)
{
    return engine_host_id() == (uid_t)-1 ? folder : STAGE;
}

/* From here to launch_start, the code runs in the child, and neither allocates nor locks. */

static void require(bool holds, int complaints, const char *what)
{
    if (holds)
        return;
    const char *cause = strerrordesc_np(errno);
    const char *parts[] = {"cannot ", what, ": ", cause ? cause : "unknown error", "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        io_write(complaints, parts[i], strlen(parts[i]));
    _exit(125);
}

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void leave_root(const char *folder, uid_t id, int complaints)
{
    require(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
                mount(folder, STAGE, NULL, MS_BIND, NULL) == 0,
            complaints, "make a mount namespace");
    require(setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0,
            complaints, "drop root");
}

static void arrange_descriptors(const struct launch *launch)
{
    /* In two steps, since a descriptor may sit where another one belongs. */
    int lifted[LAUNCH_MAX_FDS];
    for (size_t i = 0; i < launch->fd_count; i++) {
        lifted[i] = fcntl(launch->fds[i], F_DUPFD, LAUNCH_MAX_FDS);
        require(lifted[i] >= 0, launch->fds[2], "pass on a descriptor");
    }
    for (size_t i = 0; i < launch->fd_count; i++)
        dup2(lifted[i], (int)i);
    require(syscall(SYS_close_range, launch->fd_count, ~0U, 0) == 0, 2, "close descriptors");
}

static _Noreturn void become(const struct launch *launch, char *const *argv)
{
    int complaints = launch->fds[2];
    require(setsid() >= 0 && chdir("/") == 0, complaints, "start a session");
    reset_signals();
    require(cgroup_enter(launch->cgroup) == 0, complaints, "enter the cgroup");
    /* If the host itself runs out of memory, the job goes first. */
    io_write_setting(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    if (engine_host_id() != (uid_t)-1)
        leave_root(launch->folder, engine_host_id(), complaints);
    arrange_descriptors(launch);
    execve(launch->program, argv, (char *[]){NULL});
    require(false, 2, "run bwrap");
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

    /* No handler of the broker's may run in the child. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    *pid = fork();
    if (*pid == 0)
        become(launch, (char *const *)argv.data);
    int cause = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return *pid < 0 ? error_errno(err, cause, "cannot start a process") : 0;
}
