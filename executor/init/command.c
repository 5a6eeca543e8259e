#include "executor/init/command.h"

#include <grp.h>
#include <linux/limits.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/auto_cleanup.h"
#include "executor/init/children.h"
#include "executor/init/confinement.h"
#include "executor/init/cpu_affinity.h"
#include "executor/init/intercept.h"
#include "generated/filters.inc"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5) /* since Linux 5.19 */
#endif

static char **split_strings(char **at, uint32_t count)
{
    char **list = calloc((size_t)count + 1, sizeof *list);
    require(list, "read the command");
    for (uint32_t i = 0; i < count; i++, *at += strlen(*at) + 1)
        list[i] = *at;
    return list;
}

struct command command_read(int file)
{
    struct stat status;
    require(fstat(file, &status) == 0, "read the command");
    char *at = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    require(at != MAP_FAILED, "read the command");

    struct command command = {.mapping = at, .mapping_size = (size_t)status.st_size};
    memcpy(&command.header, at, sizeof command.header);
    at += sizeof command.header;
    command.argv = split_strings(&at, command.header.argument_count);
    command.environment = split_strings(&at, command.header.variable_count);
    command.cwd = at;
    return command;
}

void command_free(struct command *command)
{
    free(command->argv);
    free(command->environment);
    munmap(command->mapping, command->mapping_size);
}

static void become_gvisor_user(const struct init_spec *spec)
{
    gid_t group = spec->gvisor_group;
    uid_t user = spec->gvisor_user;
    require(setgroups(0, NULL) == 0 && setresgid(group, group, group) == 0 &&
                setresuid(user, user, user) == 0,
            "drop root");
    cap_resource(RLIMIT_NPROC, spec->pids - 1); /* gVisor still counts this process as root's. */
    load_filter(gvisor_filter, sizeof gvisor_filter);
}

/* Loads the command's last filter, and sends its listener to the init. There can be no listener
 * under gVisor, where a program outside the container already has one for this process, or when
 * the init has too many. */
static void hand_calls_to_init(const struct init_spec *spec, int to_init)
{
    const struct sock_filter *code = spec->cpus ? affinity_filter : intercept_filter;
    size_t size = spec->cpus ? sizeof affinity_filter : sizeof intercept_filter;
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    int listener = -1;
    if (!spec->gvisor_user && intercept_has_room()) {
        listener = try_filter(code, size, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
        if (listener < 0 && errno == EINVAL)
            listener = try_filter(code, size, flags);
    }
    if (listener < 0)
        load_filter(fallback_filter, sizeof fallback_filter);
    if (listener < 0 && spec->pins_cpus)
        load_filter(cpus_filter, sizeof cpus_filter);
    require(init_send(to_init, "", 1, &listener, listener >= 0), "reach the init");
}

/* The command's process becomes the terminal's controlling process. When such a process exits, the
 * kernel sends SIGHUP to the processes that it leaves, which a session must keep running. */
static void take_terminal(int terminal)
{
    require(ioctl(terminal, TIOCSCTTY, 0) == 0, "take the terminal");
    signal(SIGHUP, SIG_IGN);
}

static _Noreturn void become_command(const struct init_spec *spec, const struct command *command,
                                     const int *stdio, int to_init)
{
    sigset_t none;
    sigemptyset(&none);
    require(sigprocmask(SIG_SETMASK, &none, NULL) == 0 && setsid() >= 0, "start a session");
    if (command->header.terminal.ws_row)
        take_terminal(stdio[0]);
    if (command->tag)
        cap_resource(CHILDREN_TAG_RESOURCE, command->tag);
    signal(SIGPIPE, SIG_DFL);
    require(!spec->pins_cpus || cpu_affinity_enter(), "choose CPUs");
    if (spec->samples_memory)
        load_filter(sampling_filter, sizeof sampling_filter);
    if (spec->acts_as_root)
        load_filter(root_filter, sizeof root_filter);
    if (spec->gvisor_user)
        become_gvisor_user(spec);
    hand_calls_to_init(spec, to_init);
    for (int fd = 0; fd <= (command->header.has_result ? INIT_EXEC_RESULT : INIT_EXEC_STDERR); fd++)
        require(dup2(stdio[fd], fd) == fd, "connect the command");

    environ = command->environment;
    if (command->header.prefer_bash) {
        command->argv[0] = (char *)"bash";
        execvp(command->argv[0], command->argv);
        command->argv[0] = (char *)"sh";
    }
    execvp(command->argv[0], command->argv);
    bool absent = errno == ENOENT || errno == ENOTDIR;
    bool script = absent && strchr(command->argv[0], ' ');
    char target[PATH_MAX] = "";
    if (absent && readlink(command->argv[0], target, sizeof target - 1) > 0)
        fprintf(stderr, "outseal: %s is a link to %s, which leads nowhere in the container\n",
                command->argv[0], target);
    const char *cure = script ? "; a shell's command line needs 'sh -c' before it" : "";
    if (absent && command->header.has_result)
        cure = "; cells need Python 3.9 or later, so use an image that has it";
    fprintf(stderr, "outseal: %s: %s%s\n", command->argv[0],
            absent ? "command not found" : strerror(errno), cure);
    _exit(absent ? 127 : 126);
}

pid_t command_start(const struct init_spec *spec, const struct command *command,
                    const int stdio[static 4], int *setup)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    OWNED_FD ours = ends[0];
    OWNED_FD theirs = ends[1];
    pid_t child = fork();
    if (child == 0)
        become_command(spec, command, stdio, theirs);
    if (child > 0)
        *setup = fd_take(&ours);
    return child;
}

void command_finish_setup(const struct init_spec *spec, int *setup)
{
    int listener = -1;
    init_receive(*setup, &(char){0}, 1, &listener, 1, 0);
    fd_close(setup);
    intercept_add(listener, spec->acts_as_root);
}
