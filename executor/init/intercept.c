#include "executor/init/intercept.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "base/auto_cleanup.h"
#include "executor/init/cpu_affinity.h"
#include "executor/init/fallocate.h"
#include "executor/init/protocol.h"
#include "generated/filters.inc"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* since Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum {
    MAX_QUEUED = 64,
};

struct call {
    int listener;
    struct seccomp_notif notice;
};

static int listeners[INTERCEPT_MAX_EVENTS];
static size_t listener_count;
static bool acts_as_root;
static bool killed_32_bit;

/* These calls of fallocate wait for their turn, so that other calls need not wait behind them. The
 * supervisor has been asked about the first, which `allocation` describes. */
static struct call queue[MAX_QUEUED];
static size_t queued;
static struct allocation allocation;

/* The supervisor pauses the command before it refuses space. Before Linux 5.19 that pause
 * interrupts the call, which then starts again. So a refusal that did not arrive is kept here, and
 * answers the repeated call. */
static struct call missed_refusals[MAX_QUEUED];
static size_t missed_count;

/* Ends a call with `result`, which is a negative errno for a failure. Returns false if the caller
 * no longer waits. */
static bool answer(const struct call *call, long result)
{
    struct seccomp_notif_resp response = {.id = call->notice.id,
                                          .val = result < 0 ? 0 : result,
                                          .error = result < 0 ? (int)result : 0};
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

static bool still_waits(const struct call *call)
{
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->notice.id) == 0;
}

/* Reads or writes the caller's memory, and returns whether all of it was copied. Docker 20.10
 * forbids the direct calls, but unlike bubblewrap it leaves /proc writable. */
static bool copy_memory(const struct call *call, int mode, uint64_t address, void *data,
                        size_t size)
{
    struct iovec ours = {.iov_base = data, .iov_len = size};
    struct iovec theirs = {.iov_len = size};
    memcpy(&theirs.iov_base, &address, sizeof theirs.iov_base);
    ssize_t copied = mode == O_RDONLY
                         ? process_vm_readv((pid_t)call->notice.pid, &ours, 1, &theirs, 1, 0)
                         : process_vm_writev((pid_t)call->notice.pid, &ours, 1, &theirs, 1, 0);
    if (copied < 0 && errno != EFAULT) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%u/mem", call->notice.pid);
        OWNED_FD memory = open(path, mode | O_CLOEXEC);
        copied = mode == O_RDONLY ? pread(memory, data, size, (off_t)address)
                                  : pwrite(memory, data, size, (off_t)address);
    }
    return copied == (ssize_t)size;
}

/* Copies `data` to the caller, and ends the call with `result`. If the caller's memory cannot be
 * written, as when it is not dumpable, the kernel makes the call and gives the host's figures. */
static void answer_with(const struct call *call, long result, uint64_t address, void *data,
                        size_t size)
{
    struct seccomp_notif_resp pass_on = {.id = call->notice.id,
                                         .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    /* Before Linux 5.19 a signal can end the call, and the memory may then have another use. */
    if (still_waits(call) && copy_memory(call, O_WRONLY, address, data, size))
        answer(call, result);
    else
        ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &pass_on);
}

/* Returns the number that follows `key` in a file of /proc, or 0. */
static uint64_t read_field(const char *path, const char *key, int base)
{
    char text[4096] = "";
    OWNED_FD file = open(path, O_RDONLY | O_CLOEXEC);
    const char *found = read(file, text, sizeof text - 1) > 0 ? strstr(text, key) : NULL;
    return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

static uint64_t status_field(const struct call *call, const char *key, int base)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/status", call->notice.pid);
    return read_field(path, key, base);
}

static uint64_t memory_figure(const char *key)
{
    return read_field("/proc/meminfo", key, 10) * 1024;
}

static void serve_sysinfo(const struct call *call)
{
    struct sysinfo info = {0};
    sysinfo(&info);
    info.totalram = memory_figure("MemTotal:");
    info.freeram = memory_figure("MemFree:");
    info.sharedram = info.bufferram = info.totalswap = info.freeswap = 0;
    info.mem_unit = 1;
    answer_with(call, 0, call->notice.data.args[0], &info, sizeof info);
}

/* The first two arguments of both calls about affinity are a thread and the size of a mask. */
static pid_t affinity_thread(const struct call *call)
{
    return (pid_t)call->notice.data.args[0] ?: (pid_t)call->notice.pid;
}

static size_t affinity_size(const struct call *call)
{
    uint32_t size = (uint32_t)call->notice.data.args[1];
    return size < sizeof(struct cpu_mask) ? size : sizeof(struct cpu_mask);
}

static void serve_get_affinity(const struct call *call)
{
    struct cpu_mask real = {0};
    long size = syscall(SYS_sched_getaffinity, affinity_thread(call), affinity_size(call), &real);
    if (size < 0) {
        answer(call, -errno);
        return;
    }
    struct cpu_mask shown = cpu_affinity_to_shown(&real);
    answer_with(call, size, call->notice.data.args[2], &shown, (size_t)size);
}

/* The kernel never gets this call as it is, because the command could then leave its CPUs. If the
 * mask cannot be read, the call succeeds and does nothing. */
static long set_affinity(const struct call *call)
{
    struct cpu_mask shown = {0};
    if (!copy_memory(call, O_RDONLY, call->notice.data.args[2], &shown, affinity_size(call)))
        return errno == EFAULT || errno == EIO ? -EFAULT : 0;
    struct cpu_mask real = cpu_affinity_to_real(&shown);
    /* sched_getcpu gives the host's numbers, so a thread that binds itself to its current CPU may
     * name only CPUs that are not shown. That thread keeps the CPUs that it has. */
    if (CPU_COUNT_S(sizeof real, real.bits) == 0 && CPU_COUNT_S(sizeof shown, shown.bits) > 0)
        return sched_getaffinity(affinity_thread(call), sizeof real, real.bits) < 0 ? -errno : 0;
    return sched_setaffinity(affinity_thread(call), sizeof real, real.bits) < 0 ? -errno : 0;
}

/* Returns whether the call repeats one whose refusal did not arrive, and forgets that refusal. */
static bool take_missed_refusal(const struct call *call)
{
    for (size_t i = 0; i < MAX_QUEUED; i++) {
        struct call *missed = &missed_refusals[i];
        if (missed->notice.pid != call->notice.pid)
            continue;
        missed->notice.pid = 0;
        return memcmp(missed->notice.data.args, call->notice.data.args,
                      4 * sizeof *call->notice.data.args) == 0;
    }
    return false;
}

/* Returns true if the supervisor has been asked about the call, and false if the call has ended. */
static bool ask_for_space(const struct call *call)
{
    if (!still_waits(call))
        return false;
    int failure =
        take_missed_refusal(call)
            ? ENOSPC
            : fallocate_open(&allocation, (pid_t)status_field(call, "\nTgid:", 10),
                             (pid_t)call->notice.pid, (int)call->notice.data.args[0],
                             (off_t)call->notice.data.args[2], (off_t)call->notice.data.args[3]);
    if (failure) {
        answer(call, -failure);
        return false;
    }
    struct init_report question = {.type = INIT_WANTS_SPACE,
                                   .wanted_bytes = allocation.growth,
                                   .wants_memory = allocation.in_memory};
    if (allocation.growth > 0 &&
        send(INIT_FD_CONTROL, &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
        return true;
    answer(call, -fallocate_finish(&allocation, allocation.growth == 0));
    return false;
}

static void drop_first_queued(void)
{
    memmove(queue, queue + 1, --queued * sizeof *queue);
}

static void advance_queue(void)
{
    while (queued > 0 && !ask_for_space(queue))
        drop_first_queued();
}

static void serve_fallocate(const struct call *call)
{
    queue[queued++] = *call;
    if (queued == 1)
        advance_queue();
}

void intercept_finish_allocation(bool granted)
{
    if (queued == 0)
        return;
    if (!answer(queue, -fallocate_finish(&allocation, granted)) && !granted)
        missed_refusals[missed_count++ % MAX_QUEUED] = queue[0];
    drop_first_queued();
    advance_queue();
}

/* apk changes its root to "/" before each of a package's scripts. That changes nothing, so it may
 * succeed. The kernel never gets the call. */
static bool keeps_root(const struct call *call)
{
    char path[2];
    char cwd[32];
    struct stat root;
    struct stat target;
    snprintf(cwd, sizeof cwd, "/proc/%u/cwd", call->notice.pid);
    if (!copy_memory(call, O_RDONLY, call->notice.data.args[0], path, sizeof path) || path[1])
        return false;
    return path[0] == '/' || (path[0] == '.' && stat("/", &root) == 0 && stat(cwd, &target) == 0 &&
                              target.st_dev == root.st_dev && target.st_ino == root.st_ino);
}

/* The process dies of SIGSYS, as if the filter had killed it, unless it would survive that. */
static void kill_32_bit(const struct call *call)
{
    uint64_t survived = status_field(call, "\nSigBlk:", 16) | status_field(call, "\nSigIgn:", 16) |
                        status_field(call, "\nSigCgt:", 16);
    syscall(SYS_tkill, call->notice.pid, survived >> (SIGSYS - 1) & 1 ? SIGKILL : SIGSYS);
    killed_32_bit = true;
    answer(call, -ENOSYS);
}

bool intercept_has_room(void)
{
    return listener_count + INIT_MAX_COMMANDS < INTERCEPT_MAX_EVENTS;
}

void intercept_add(int listener, bool as_root)
{
    if (listener < 0)
        return;
    acts_as_root = as_root;
    listeners[listener_count++] = listener;
    /* A signal can interrupt a call until the init has received it. This flag shortens that time,
     * because the init then runs at once on the caller's CPU. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

size_t intercept_watch(struct pollfd events[static INTERCEPT_MAX_EVENTS])
{
    for (size_t i = 0; i < listener_count; i++)
        events[i] =
            (struct pollfd){.fd = queued == MAX_QUEUED ? -1 : listeners[i], .events = POLLIN};
    return listener_count;
}

static void serve_call(int listener)
{
    struct call call = {.listener = listener};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notice) < 0)
        return;
    switch (call.notice.data.arch == NATIVE_ARCHITECTURE ? call.notice.data.nr : -1) {
    case SYS_sysinfo:
        serve_sysinfo(&call);
        break;
    case SYS_sched_getaffinity:
        serve_get_affinity(&call);
        break;
    case SYS_sched_setaffinity:
        answer(&call, set_affinity(&call));
        break;
    case SYS_fallocate:
        serve_fallocate(&call);
        break;
    case SYS_chroot:
        answer(&call, acts_as_root && keeps_root(&call) ? 0 : -EPERM);
        break;
    default:
        kill_32_bit(&call);
    }
}

/* The kernel hangs up a listener when the last process that has its filter is gone. */
static void remove_listener(size_t index)
{
    for (size_t i = 0; i < queued; i++)
        if (queue[i].listener == listeners[index])
            queue[i].listener = -1;
    close(listeners[index]);
    listeners[index] = listeners[--listener_count];
}

void intercept_serve(const struct pollfd *events)
{
    for (size_t i = listener_count; i-- > 0;) {
        if (events[i].revents & POLLIN && queued < MAX_QUEUED)
            serve_call(listeners[i]);
        else if (events[i].revents & POLLHUP)
            remove_listener(i);
    }
}

bool intercept_take_killed_32_bit(void)
{
    bool killed = killed_32_bit;
    killed_32_bit = false;
    return killed;
}
