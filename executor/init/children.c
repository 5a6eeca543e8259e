#include "executor/init/children.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/auto_cleanup.h"
#include "executor/init/confinement.h"

#define HIGHEST_TAG ((rlim_t)1 << 52)

enum {
    MAX_KILL_ROUNDS = 1000,
};

int children_watch(void)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    int watch = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC);
    require(watch >= 0, "watch its children");
    return watch;
}

static void note_usage(struct init_report *report, const struct rusage *usage)
{
    report->cpu_ms = (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
                                (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1000);
    report->peak_memory = (uint64_t)usage->ru_maxrss * 1024;
}

pid_t children_reap(int watch, struct init_report *report)
{
    struct signalfd_siginfo ignored;
    require(read(watch, &ignored, sizeof ignored) >= 0 || errno == EAGAIN, "wait");
    int status;
    struct rusage usage = {0};
    pid_t ended;
    /* A child that called PTRACE_TRACEME has made the init its tracer, so the init detaches. */
    while ((ended = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0 && WIFSTOPPED(status))
        syscall(SYS_ptrace, PTRACE_DETACH, ended, 0, WSTOPSIG(status));
    if (ended <= 0)
        return 0;
    *report = (struct init_report){
        .type = WIFEXITED(status) ? INIT_EXITED : INIT_SIGNALED,
        .code = (uint32_t)(WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status))};
    note_usage(report, &usage);
    return ended;
}

rlim_t children_new_tag(void)
{
    static rlim_t count;
    struct rlimit limit;
    require(getrlimit(CHILDREN_TAG_RESOURCE, &limit) == 0, "read a resource limit");
    return (limit.rlim_max < HIGHEST_TAG ? limit.rlim_max : HIGHEST_TAG) - ++count;
}

/* Only a process with the same real ids may read the limits of another. Under gVisor the init is
 * root, so it takes the command's real ids for the call. */
static bool has_tag(const struct init_spec *spec, pid_t pid, rlim_t tag)
{
    if (spec->gvisor_user)
        require(setresgid(spec->gvisor_group, 0, 0) == 0 && setresuid(spec->gvisor_user, 0, 0) == 0,
                "take the command's ids");
    struct rlimit limit;
    bool tagged = prlimit(pid, CHILDREN_TAG_RESOURCE, NULL, &limit) == 0 && limit.rlim_max == tag;
    if (spec->gvisor_user)
        require(setresuid(0, 0, 0) == 0 && setresgid(0, 0, 0) == 0, "take back its ids");
    return tagged;
}

static bool is_alive(pid_t pid)
{
    char text[128] = "";
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    OWNED_FD file = open(text, O_RDONLY | O_CLOEXEC);
    const char *name_end = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && name_end[2] != 'Z';
}

/* Returns whether any of the processes was still alive. */
static bool kill_round(const struct init_spec *spec, pid_t leader, rlim_t tag)
{
    bool found = false;
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 1 || (pid != leader && getsid(pid) != leader && !has_tag(spec, pid, tag)))
            continue;
        found |= is_alive(pid);
        kill(pid, SIGKILL);
    }
    if (proc)
        closedir(proc);
    return found;
}

/* Nothing is reaped between the rounds. The dead then still count against the limit on processes,
 * so code that forks without end cannot replace them. */
void children_kill_tagged(const struct init_spec *spec, pid_t leader, rlim_t tag)
{
    kill(leader, SIGKILL);
    for (int round = 0; round < MAX_KILL_ROUNDS && kill_round(spec, leader, tag); round++)
        poll(NULL, 0, 1);
}

void children_kill_all(struct init_report *report)
{
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        ;
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    note_usage(report, &usage);
}
