/* Defines the seccomp policy. This program runs at build time, and prints the filters as C arrays
 * for the init.
 *
 * Every system call must pass two filters. The allowlist answers ENOSYS to any call that it does
 * not name, as an older kernel would, so that libraries fall back. The guard refuses particular
 * uses of calls that the allowlist names. The init loads those two for itself and the command.
 *
 * The command then gets a filter that hands a few calls to the init (see intercept.h), or the
 * fallback filter where the kernel cannot do that. One of these two also ends any process that
 * makes a call of a foreign ABI, such as a 32-bit call. The other filters are loaded only on some
 * hosts. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/auto_cleanup.h"

/* These calls are left out on purpose: mounts and namespaces, keyrings, BPF, perf, userfaultfd,
 * io_uring (which bypasses seccomp), file handles, and clone3 (whose flags a filter cannot see). */
static const char *const allowed[] = {
    /* files */
    "access faccessat faccessat2 chdir fchdir getcwd chmod fchmod fchmodat chown fchown fchownat "
    "lchown close close_range creat open openat openat2 dup dup2 dup3 fcntl flock ioctl fsync "
    "fdatasync sync_file_range fadvise64 readahead ftruncate truncate getdents getdents64 link "
    "linkat symlink symlinkat readlink readlinkat lseek mkdir mkdirat mknod mknodat rename "
    "renameat renameat2 rmdir unlink unlinkat stat fstat lstat newfstatat statx statfs fstatfs "
    "umask utime utimes utimensat futimesat sync syncfs fallocate",
    "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr "
    "removexattr lremovexattr fremovexattr",
    /* reading, writing and waiting */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 copy_file_range "
    "sendfile splice tee pipe pipe2 poll ppoll select pselect6 epoll_create epoll_create1 "
    "epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 "
    "inotify_add_watch inotify_rm_watch io_setup io_destroy io_submit io_cancel io_getevents",
    /* memory */
    "brk mmap mremap munmap mprotect madvise mincore msync mlock mlock2 mlockall munlock "
    "munlockall membarrier memfd_create get_mempolicy pkey_alloc pkey_free pkey_mprotect",
    /* processes and threads */
    "clone fork vfork execve execveat exit exit_group wait4 waitid arch_prctl prctl futex "
    "futex_waitv get_robust_list set_robust_list set_tid_address rseq getpid getppid gettid "
    "getpgid getpgrp getsid setpgid setsid pidfd_open pidfd_send_signal ptrace process_vm_readv "
    "process_vm_writev pidfd_getfd chroot restart_syscall riscv_flush_icache",
    "getcpu getpriority setpriority ioprio_get sched_yield sched_getaffinity sched_setaffinity "
    "sched_getattr sched_getparam sched_setparam sched_getscheduler sched_setscheduler "
    "sched_get_priority_max sched_get_priority_min sched_rr_get_interval getrlimit setrlimit "
    "prlimit64 getrusage times sysinfo uname getrandom",
    /* user and group ids, of which only one is mapped, and ways to give up privileges */
    "getuid geteuid getgid getegid getgroups getresuid getresgid setuid setgid setreuid setregid "
    "setresuid setresgid setfsuid setfsgid setgroups capget capset seccomp landlock_add_rule "
    "landlock_create_ruleset landlock_restrict_self",
    /* signals and time */
    "kill tkill tgkill pause alarm rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_tgsigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack signalfd signalfd4 "
    "clock_getres clock_gettime clock_nanosleep nanosleep gettimeofday time getitimer setitimer "
    "timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime",
    /* sockets and IPC, inside the container's own namespaces */
    "accept accept4 bind connect listen shutdown getpeername getsockname getsockopt setsockopt "
    "recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg shmget shmat shmdt shmctl semget semop "
    "semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive "
    "mq_notify mq_getsetattr",
};

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "cannot compile the seccomp filter: %s\n", what);
    exit(1);
}

#define RULE(filter, action, call, ...) \
    require(seccomp_rule_add_array(filter, action, SCMP_SYS(call), \
                                   COUNT_OF(((struct scmp_arg_cmp[]){__VA_ARGS__})), \
                                   (struct scmp_arg_cmp[]){__VA_ARGS__}) == 0, \
            #call)

static struct scmp_arg_cmp equal(unsigned argument, uint64_t value)
{
    return (struct scmp_arg_cmp){.arg = argument, .op = SCMP_CMP_EQ, .datum_a = value};
}

static struct scmp_arg_cmp differs(unsigned argument, uint64_t value)
{
    return (struct scmp_arg_cmp){.arg = argument, .op = SCMP_CMP_NE, .datum_a = value};
}

/* The kernel ignores the top half of an int, so a refusal must ignore it too. */
static struct scmp_arg_cmp masked(unsigned argument, uint32_t mask, uint32_t value)
{
    return (struct scmp_arg_cmp){
        .arg = argument, .op = SCMP_CMP_MASKED_EQ, .datum_a = mask, .datum_b = value};
}

static void add_calls(scmp_filter_ctx filter, uint32_t action, const char *list)
{
    OWNED_MEMORY char *names = strdup(list);
    require(names, "out of memory");
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        /* A negative number is a call that this architecture does not have. */
        int call = seccomp_syscall_resolve_name(name);
        require(call < 0 || seccomp_rule_add(filter, action, call, 0) == 0, name);
    }
}

static void allow_calls(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        add_calls(filter, SCMP_ACT_ALLOW, allowed[i]);

    /* Other socket families are not all namespaced (vsock reaches the hypervisor), and rare
     * families and protocols make the kernel load modules. */
    static const int protocols[] = {0, IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6};
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        RULE(filter, SCMP_ACT_ALLOW, socket, equal(0, AF_INET), equal(2, protocols[i]));
        RULE(filter, SCMP_ACT_ALLOW, socket, equal(0, AF_INET6), equal(2, protocols[i]));
    }
    RULE(filter, SCMP_ACT_ALLOW, socket, equal(0, AF_NETLINK), equal(2, NETLINK_ROUTE));
    RULE(filter, SCMP_ACT_ALLOW, socket, equal(0, AF_UNIX));
    RULE(filter, SCMP_ACT_ALLOW, socketpair, equal(0, AF_UNIX));

    /* Debuggers and sanitizers ask for a fixed address space. */
    RULE(filter, SCMP_ACT_ALLOW, personality, masked(0, ~(uint32_t)ADDR_NO_RANDOMIZE, 0));
    RULE(filter, SCMP_ACT_ALLOW, personality, masked(0, UINT32_MAX, UINT32_MAX));
}

static void guard_calls(scmp_filter_ctx filter)
{
    static const uint32_t namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                          CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        RULE(filter, SCMP_ACT_ERRNO(EPERM), clone, masked(0, namespaces[i], namespaces[i]));

    /* File-system ioctls (generic and ext4, XFS, Btrfs, F2FS) can change content without moving
     * ctime, and set flags that no state records. */
    static const uint32_t file_system_types[] = {'f', 'X', 0x94, 0xf5};
    for (size_t i = 0; i < COUNT_OF(file_system_types); i++)
        RULE(filter, SCMP_ACT_ERRNO(ENOTTY), ioctl, masked(1, 0xff00, file_system_types[i] << 8));
    RULE(filter, SCMP_ACT_ERRNO(ENOTTY), ioctl, masked(1, 0xffff, 'v' << 8 | 2)); /* SETVERSION */
    RULE(filter, SCMP_ACT_ERRNO(EPERM), ioctl, masked(1, UINT32_MAX, TIOCSTI));
    RULE(filter, SCMP_ACT_ERRNO(EPERM), ioctl, masked(1, UINT32_MAX, TIOCLINUX));
    RULE(filter, SCMP_ACT_ERRNO(EPERM), ioctl, masked(1, UINT32_MAX, TIOCSETD));

    /* The command may own files that other runs share, and a read-only mount does not stop these
     * uses of fcntl. A lease or a delegation makes every other open of the file wait, and a write
     * hint stays on the file. The numbers that follow F_SETDELEG are refused in advance. */
    enum {
        SET_DELEGATION = 1040 /* F_SETDELEG, since Linux 6.19 */
    };
    RULE(filter, SCMP_ACT_ERRNO(EINVAL), fcntl, masked(1, UINT32_MAX, F_SETLEASE));
    RULE(filter, SCMP_ACT_ERRNO(EINVAL), fcntl, masked(1, UINT32_MAX, F_SET_RW_HINT));
    RULE(filter, SCMP_ACT_ERRNO(EINVAL), fcntl, masked(1, ~15u, SET_DELEGATION));

    /* Other modes of fallocate can take blocks beyond a file's end, which the quota does not count
     * in full. */
    RULE(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), fallocate, differs(1, 0));

    /* The init has the same user as the command, so these calls would let the command starve the
     * init. */
    RULE(filter, SCMP_ACT_ERRNO(EPERM), prlimit64, masked(0, UINT32_MAX, 1));
    RULE(filter, SCMP_ACT_ERRNO(EPERM), sched_setaffinity, masked(0, UINT32_MAX, 1));
    RULE(filter, SCMP_ACT_ERRNO(EPERM), sched_setscheduler, masked(0, UINT32_MAX, 1));
    RULE(filter, SCMP_ACT_ERRNO(EPERM), setpriority, masked(1, UINT32_MAX, 1));
}

/* The allowlist names these calls only because the init needs them. */
static void refuse_calls_of_init(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_ERRNO(ENOSYS), "pidfd_getfd");
}

static void intercept_calls(scmp_filter_ctx filter)
{
    refuse_calls_of_init(filter);
    RULE(filter, SCMP_ACT_NOTIFY, sysinfo, masked(0, 0, 0));
    RULE(filter, SCMP_ACT_NOTIFY, fallocate, masked(0, 0, 0));
    RULE(filter, SCMP_ACT_NOTIFY, chroot, masked(0, 0, 0));
    /* With a listener of its own, the command could let these calls through. The kernel allows no
     * second listener either, but only for as long as the init lives. */
    RULE(filter, SCMP_ACT_ERRNO(EBUSY), seccomp,
         masked(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_NEW_LISTENER));
}

/* This filter replaces the one above for a command that sees fewer CPUs than the host has. */
static void intercept_calls_and_affinity(scmp_filter_ctx filter)
{
    intercept_calls(filter);
    RULE(filter, SCMP_ACT_NOTIFY, sched_getaffinity, masked(0, 0, 0));
    RULE(filter, SCMP_ACT_NOTIFY, sched_setaffinity, masked(0, 0, 0));
}

/* This filter is for a command whose calls cannot be handed to the init. */
static void fall_back(scmp_filter_ctx filter)
{
    require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0, "kill");
    refuse_calls_of_init(filter);
    RULE(filter, SCMP_ACT_ERRNO(EPERM), chroot, masked(0, 0, 0));
    /* fallocate can take a whole disk before the watchdog notices. glibc falls back to writing. */
    RULE(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), fallocate, masked(0, 0, 0));
}

/* This filter joins the one above to keep a command on the CPUs that it was given. The call
 * succeeds and does nothing, because OpenMP treats a failure as fatal. */
static void keep_cpus(scmp_filter_ctx filter)
{
    RULE(filter, SCMP_ACT_ERRNO(0), sched_setaffinity, differs(0, 1));
}

/* This filter is for a command whose memory is sampled, and keeps that memory visible to the
 * watchdog. */
static void keep_memory_visible(scmp_filter_ctx filter)
{
    /* These calls succeed and do nothing, because programs that harden or tune themselves treat a
     * failure as fatal. A process must stay dumpable, or only root could list its descriptors. A
     * socket's buffer must keep the usual size, because a closed socket is charged with that
     * size. */
    RULE(filter, SCMP_ACT_ERRNO(0), prctl, masked(0, UINT32_MAX, PR_SET_DUMPABLE), equal(1, 0));
    static const uint32_t buffers[] = {SO_SNDBUF, SO_RCVBUF};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        RULE(filter, SCMP_ACT_ERRNO(0), setsockopt, masked(1, UINT32_MAX, SOL_SOCKET),
             masked(2, UINT32_MAX, buffers[i]));

    /* The watchdog reads one table of descriptors for each process, so no thread gets its own. */
    RULE(filter, SCMP_ACT_ERRNO(EPERM), clone, masked(0, CLONE_THREAD | CLONE_FILES, CLONE_THREAD));
    RULE(filter, SCMP_ACT_ERRNO(ENOSYS), close_range,
         masked(2, CLOSE_RANGE_UNSHARE, CLOSE_RANGE_UNSHARE));
}

/* This filter is for gVisor, where the exit signal of a child made with CLONE_PARENT could kill or
 * stop the init. */
static void protect_init(scmp_filter_ctx filter)
{
    RULE(filter, SCMP_ACT_ERRNO(EPERM), clone, masked(0, CLONE_PARENT, CLONE_PARENT));
}

/* This filter is for a command with a writable root, which is uid 0 but has one id and no
 * capabilities. Package managers stop if they cannot change an owner or a user, so these calls
 * succeed and do nothing. */
static void act_as_root(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_ERRNO(0),
              "chown fchown fchownat lchown setuid setgid setreuid setregid setresuid setresgid "
              "setgroups capset");

    /* A file's capabilities are an attribute. A filter cannot read its name, but knows its size. */
    RULE(filter, SCMP_ACT_ERRNO(0), setxattr, equal(3, XATTR_CAPS_SZ_2));
    RULE(filter, SCMP_ACT_ERRNO(0), lsetxattr, equal(3, XATTR_CAPS_SZ_2));
    RULE(filter, SCMP_ACT_ERRNO(0), fsetxattr, equal(3, XATTR_CAPS_SZ_2));

    /* useradd and PAM carry on without the audit log only after this error. */
    RULE(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), socket, equal(0, AF_NETLINK),
         equal(2, NETLINK_AUDIT));
}

static void print_filter(const char *name, uint32_t otherwise, void (*add_rules)(scmp_filter_ctx))
{
    scmp_filter_ctx filter = seccomp_init(otherwise);
    FILE *compiled = tmpfile();
    require(filter && compiled, name);
    /* A foreign call goes to the init if the newest filter is the init's. Otherwise the call fails
     * with ENOSYS, so it never reaches the kernel. */
    require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY) == 0, name);
    /* This level makes the filter a binary search. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_rules(filter);
    require(seccomp_export_bpf(filter, fileno(compiled)) == 0, name);
    seccomp_release(filter);

    rewind(compiled);
    printf("static const struct sock_filter %s[] = {\n", name);
    for (struct sock_filter step; fread(&step, sizeof step, 1, compiled) == 1;)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\n");
    fclose(compiled);
}

int main(int argc, char **argv)
{
    require(argc == 2 && freopen(argv[1], "w", stdout), "no file to write");
    /* libseccomp asks the running kernel what it supports, but the filters are for other hosts. */
    require(seccomp_api_set(5) == 0, "libseccomp is older than 2.5");
    printf("#define NATIVE_ARCHITECTURE %#xu\n", seccomp_arch_native());
    print_filter("guard_filter", SCMP_ACT_ALLOW, guard_calls);
    print_filter("allow_filter", SCMP_ACT_ERRNO(ENOSYS), allow_calls);
    print_filter("intercept_filter", SCMP_ACT_ALLOW, intercept_calls);
    print_filter("affinity_filter", SCMP_ACT_ALLOW, intercept_calls_and_affinity);
    print_filter("fallback_filter", SCMP_ACT_ALLOW, fall_back);
    print_filter("cpus_filter", SCMP_ACT_ALLOW, keep_cpus);
    print_filter("sampling_filter", SCMP_ACT_ALLOW, keep_memory_visible);
    print_filter("root_filter", SCMP_ACT_ALLOW, act_as_root);
    print_filter("gvisor_filter", SCMP_ACT_ALLOW, protect_init);
    require(fclose(stdout) == 0, argv[1]);
    return 0;
}
