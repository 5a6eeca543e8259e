#include "base/os/child.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"

void child_require(bool condition, int error_fd, const char *what)
{
    if (condition)
        return;
    const char *cause = strerrordesc_np(errno);
    const char *parts[] = {"cannot ", what, ": ", cause ? cause : "unknown error", "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        io_write(error_fd, parts[i], strlen(parts[i]));
    _exit(125);
}

pid_t child_fork(int error_fd, struct error *err)
{
    /* No handler of the parent's may run in the child. */
    sigset_t signals;
    sigset_t before;
    sigfillset(&signals);
    pthread_sigmask(SIG_SETMASK, &signals, &before);
    pid_t pid = fork();
    if (pid != 0) {
        int cause = errno;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        return pid < 0 ? error_errno(err, cause, "cannot start a process") : pid;
    }
    child_require(setsid() >= 0 && chdir("/") == 0, error_fd, "start a session");
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return 0;
}

void child_wait(pid_t pid, int *status)
{
    while (waitpid(pid, status, 0) < 0 && errno == EINTR)
        ;
}

void child_drop_root(uid_t id, int error_fd)
{
    child_require(setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 &&
                      setresuid(id, id, id) == 0,
                  error_fd, "drop root");
}

void child_set_descriptors(const int *fds, size_t count)
{
    /* The descriptors are first copied to high numbers, because one may occupy another's place. */
    int copies[CHILD_MAX_FDS];
    for (size_t i = 0; i < count; i++) {
        copies[i] = fcntl(fds[i], F_DUPFD, CHILD_MAX_FDS);
        child_require(copies[i] >= 0, fds[2], "pass on a descriptor");
    }
    for (size_t i = 0; i < count; i++)
        dup2(copies[i], (int)i);
    child_require(syscall(SYS_close_range, count, ~0U, 0) == 0, 2, "close descriptors");
}
