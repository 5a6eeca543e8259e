#include "executor/cgroup/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/os/child.h"

#define NAME_PREFIX "/outseal-"

enum {
    /* The cgroup also holds bubblewrap's monitor and the init, which do not count against the
     * command. */
    OWN_PROCESSES = 2,
    FREEZE_TIMEOUT_MS = 100,
    REMOVAL_TIMEOUT_MS = 2000,
};

struct cgroup {
    struct cgroup_parent parent;
    struct cgroup_folder {
        struct buffer path; /* empty if the controller is unavailable */
        int dir;
        bool unified;
        bool shared; /* An earlier controller or a daemon makes and removes this folder. */
    } of[CONTROLLER_COUNT];
};

int cgroup_plan(const char *id, struct cgroup **out, struct buffer *residue, struct error *err)
{
    struct cgroup *cgroup = *out = calloc(1, sizeof *cgroup);
    if (!cgroup)
        return error_memory(err);
    int found = cgroup_parent_find(&cgroup->parent, err);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        struct cgroup_folder *folder = &cgroup->of[i];
        const char *parent = cgroup->parent.of[i].path;
        folder->dir = -1;
        folder->unified = cgroup->parent.of[i].unified;
        for (size_t j = 0; j < i; j++)
            folder->shared |= strcmp(parent, cgroup->parent.of[j].path) == 0;
        if (parent[0])
            buffer_printf(&folder->path, "%s" NAME_PREFIX "%s", parent, id);
        if (parent[0] && !folder->shared)
            buffer_append_item(residue, buffer_text(&folder->path));
        residue->failed |= folder->path.failed;
    }
    return found < 0 ? -1 : buffer_check(residue, err);
}

int cgroup_observe(pid_t pid, const char *name, struct cgroup **out, struct error *err)
{
    struct cgroup *cgroup = *out = calloc(1, sizeof *cgroup);
    if (!cgroup)
        return error_memory(err);
    cgroup_parent_of(pid, &cgroup->parent);
    bool any = false;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *path = cgroup->parent.of[i].path;
        struct cgroup_folder *folder = &cgroup->of[i];
        *folder = (struct cgroup_folder){
            .dir = -1, .unified = cgroup->parent.of[i].unified, .shared = true};
        /* The freezer is never used here, because a frozen init could not end its container if the
         * broker died. */
        if (i != CONTROLLER_FREEZER && name[0] && strstr(path, name))
            folder->dir = dir_open(AT_FDCWD, path);
        if (folder->dir >= 0)
            buffer_printf(&folder->path, "%s", path);
        any |= folder->dir >= 0;
    }
    return any ? 0 : error_set(err, ERROR_REFUSED, "its cgroups cannot be found");
}

uint64_t cgroup_cpu_quota(const struct limits *limits)
{
    return limits->of[LIMIT_CPUS] * CGROUP_CPU_PERIOD_US / 1000;
}

bool cgroup_has(const struct cgroup *cgroup, enum controller controller)
{
    return cgroup->of[controller].path.size > 0;
}

enum enforcement cgroup_enforcement(const struct cgroup *cgroup, enum controller controller,
                                    enum enforcement otherwise)
{
    if (!cgroup_has(cgroup, controller))
        return otherwise;
    return cgroup->of[controller].unified ? ENFORCED_CGROUP_V2 : ENFORCED_CGROUP_V1;
}

static int limit_memory(const struct cgroup_folder *folder, const struct limits *limits)
{
    uint64_t bytes = limits->of[LIMIT_MEMORY];
    const char *setting = folder->unified ? "memory.max" : "memory.limit_in_bytes";
    if (io_write_setting(folder->dir, setting, "%" PRIu64, bytes) < 0)
        return -1;
    /* Swap would bypass the limit, so it is limited too. A kernel that does not count swap lacks
     * these files. */
    if (folder->unified)
        return io_write_setting(folder->dir, "memory.swap.max", "0") < 0 && errno != ENOENT ? -1
                                                                                            : 0;
    if (io_write_setting(folder->dir, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes) == 0)
        return 0;
    return io_write_setting(folder->dir, "memory.swappiness", "0");
}

static int limit_cpu(const struct cgroup_folder *folder, const struct limits *limits)
{
    uint64_t quota = cgroup_cpu_quota(limits);
    if (folder->unified)
        return io_write_setting(folder->dir, "cpu.max", "%" PRIu64 " %d", quota,
                                CGROUP_CPU_PERIOD_US);
    if (io_write_setting(folder->dir, "cpu.cfs_period_us", "%d", CGROUP_CPU_PERIOD_US) < 0)
        return -1;
    /* cgroup v1 refuses a quota above an ancestor's, and the ancestor's tighter quota then
     * applies. */
    int result = io_write_setting(folder->dir, "cpu.cfs_quota_us", "%" PRIu64, quota);
    return result < 0 && errno != EINVAL ? -1 : 0;
}

static int limit_pids(const struct cgroup_folder *folder, const struct limits *limits)
{
    return io_write_setting(folder->dir, "pids.max", "%" PRIu64,
                            limits->of[LIMIT_PIDS] + OWN_PROCESSES);
}

void cgroup_limit_network_buffers(const struct cgroup *cgroup, const struct limits *limits)
{
    const struct cgroup_folder *folder = &cgroup->of[CONTROLLER_MEMORY];
    if (cgroup_has(cgroup, CONTROLLER_MEMORY) && !folder->unified)
        io_write_setting(folder->dir, "memory.kmem.tcp.limit_in_bytes", "%" PRIu64,
                         limits->of[LIMIT_MEMORY]);
}

int cgroup_create(struct cgroup *cgroup, const struct limits *limits, struct error *err)
{
    static int (*const setters[CONTROLLER_COUNT])(const struct cgroup_folder *,
                                                  const struct limits *) = {
        [CONTROLLER_MEMORY] = limit_memory,
        [CONTROLLER_CPU] = limit_cpu,
        [CONTROLLER_PIDS] = limit_pids,
    };
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        struct cgroup_folder *folder = &cgroup->of[i];
        if (!cgroup_has(cgroup, i))
            continue;
        if (folder->shared || mkdir(folder->path.data, 0755) == 0)
            folder->dir = dir_open(AT_FDCWD, folder->path.data);
        if (folder->dir < 0 || (setters[i] && setters[i](folder, limits) < 0))
            return error_errno(err, errno, "cannot set up the cgroup %s", folder->path.data);
    }
    cgroup_limit_network_buffers(cgroup, limits);
    return 0;
}

static int set_frozen(int dir, bool unified, bool frozen)
{
    if (unified)
        return io_write_setting(dir, "cgroup.freeze", "%d", frozen);
    return io_write_setting(dir, "freezer.state", "%s", frozen ? "FROZEN" : "THAWED");
}

static int remove_cgroup(const char *path, bool waits, struct error *err)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return 0;
    /* The init ends the container once its broker is gone, but it cannot while it is frozen. */
    OWNED_FD dir = dir_open(AT_FDCWD, path);
    set_frozen(dir, false, false);
    io_write_setting(dir, "cgroup.kill", "1");
    uint64_t end = clock_ms() + (waits ? REMOVAL_TIMEOUT_MS : 0);
    for (; rmdir(path) < 0; clock_sleep_ms(1)) {
        if (errno == ENOENT)
            break;
        if (errno != EBUSY || clock_ms() >= end)
            return error_errno(err, errno, "cannot remove the cgroup %s", path);
    }
    return 0;
}

int cgroup_sweep(const char *id, const char *path, bool waits, struct error *err)
{
    struct statfs system;
    if (statfs(path, &system) < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot find the cgroup %s", path);
    const char *name = strrchr(path, '/');
    size_t prefix = strlen(NAME_PREFIX);
    OWNED_FD no_link = dir_open(AT_FDCWD, path);
    if ((system.f_type != CGROUP_SUPER_MAGIC && system.f_type != CGROUP2_SUPER_MAGIC) ||
        no_link < 0 || !name || strncmp(name, NAME_PREFIX, prefix) != 0 ||
        strcmp(name + prefix, id) != 0)
        return error_set(err, ERROR_REFUSED, "%s is not a cgroup of %s", path, id);
    return remove_cgroup(path, waits, err);
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        struct cgroup_folder *folder = &cgroup->of[i];
        struct error ignored;
        fd_close(&folder->dir);
        if (cgroup_has(cgroup, i) && !folder->shared)
            remove_cgroup(folder->path.data, true, &ignored);
        buffer_free(&folder->path);
    }
    cgroup_parent_leave(&cgroup->parent);
    free(cgroup);
}

int cgroup_enter(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const struct cgroup_folder *folder = &cgroup->of[i];
        /* The child has one thread, and under cgroup v1 moving a thread avoids a slow global
         * lock. */
        if (cgroup_has(cgroup, i) && !folder->shared &&
            io_write_setting(folder->dir, folder->unified ? "cgroup.procs" : "tasks", "0") < 0)
            return -1;
    }
    return 0;
}

bool cgroup_is_frozen(const struct cgroup *cgroup)
{
    const struct cgroup_folder *folder = &cgroup->of[CONTROLLER_FREEZER];
    char text[128];
    io_read_setting(folder->dir, folder->unified ? "cgroup.events" : "freezer.state", text,
                    sizeof text);
    return strstr(text, folder->unified ? "frozen 1" : "FROZEN");
}

void cgroup_freeze(const struct cgroup *cgroup)
{
    const struct cgroup_folder *folder = &cgroup->of[CONTROLLER_FREEZER];
    if (set_frozen(folder->dir, folder->unified, true) < 0)
        return;
    for (uint64_t end = clock_ms() + FREEZE_TIMEOUT_MS;
         !cgroup_is_frozen(cgroup) && clock_ms() < end;)
        clock_sleep_ms(1);
}

void cgroup_thaw(const struct cgroup *cgroup)
{
    const struct cgroup_folder *folder = &cgroup->of[CONTROLLER_FREEZER];
    set_frozen(folder->dir, folder->unified, false);
}

pid_t cgroup_start_thawer(const struct cgroup *cgroup, int *alive)
{
    const struct cgroup_folder *folder = &cgroup->of[CONTROLLER_FREEZER];
    const char *thawed = folder->unified ? "0" : "THAWED";
    OWNED_FD state = openat(folder->dir, folder->unified ? "cgroup.freeze" : "freezer.state",
                            O_WRONLY | O_CLOEXEC);
    int ends[2];
    if (state < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    OWNED_FD read_end = ends[0];
    OWNED_FD write_end = ends[1];
    pid_t pid = child_fork(STDERR_FILENO, &(struct error){0});
    if (pid == 0) {
        child_set_descriptors((int[]){read_end, state, read_end}, 3);
        io_read(STDIN_FILENO, &(char){0}, 1);
        _exit(io_write(STDOUT_FILENO, thawed, strlen(thawed)) < 0);
    }
    if (pid > 0)
        *alive = fd_take(&write_end);
    return pid;
}

static uint64_t read_number(const struct cgroup *cgroup, enum controller which, const char *v1,
                            const char *v2, const char *key)
{
    const struct cgroup_folder *folder = &cgroup->of[which];
    char text[512];
    if (!cgroup_has(cgroup, which) ||
        io_read_setting(folder->dir, folder->unified ? v2 : v1, text, sizeof text) < 0)
        return 0;
    return io_setting_field(text, key);
}

/* An absent limit reads as "max", which parses as 0, or as -1, which parses as more than any
 * limit. */
static bool is_within(uint64_t value, uint64_t most)
{
    return value > 0 && value <= most;
}

enum limit cgroup_find_missing_limit(const struct cgroup *cgroup, const struct limits *limits)
{
    if (!is_within(
            read_number(cgroup, CONTROLLER_MEMORY, "memory.limit_in_bytes", "memory.max", ""),
            limits->of[LIMIT_MEMORY]))
        return LIMIT_MEMORY;
    if (!is_within(read_number(cgroup, CONTROLLER_CPU, "cpu.cfs_quota_us", "cpu.max", ""),
                   cgroup_cpu_quota(limits)))
        return LIMIT_CPUS;
    return is_within(read_number(cgroup, CONTROLLER_PIDS, "pids.max", "pids.max", ""),
                     limits->of[LIMIT_PIDS])
               ? LIMIT_COUNT
               : LIMIT_PIDS;
}

bool cgroup_ran_out_of_memory(const struct cgroup *cgroup)
{
    return read_number(cgroup, CONTROLLER_MEMORY, "memory.oom_control", "memory.events",
                       "oom_kill ") > 0;
}

uint64_t cgroup_memory(const struct cgroup *cgroup)
{
    const char *own = cgroup->of[CONTROLLER_MEMORY].unified ? "anon " : "rss ";
    return read_number(cgroup, CONTROLLER_MEMORY, "memory.stat", "memory.stat", own) +
           read_number(cgroup, CONTROLLER_MEMORY, "memory.stat", "memory.stat", "shmem ");
}

uint64_t cgroup_peak_memory(const struct cgroup *cgroup)
{
    return read_number(cgroup, CONTROLLER_MEMORY, "memory.max_usage_in_bytes", "memory.peak", "");
}

bool cgroup_counts_cpu(const struct cgroup *cgroup)
{
    const struct cgroup_folder *folder = &cgroup->of[CONTROLLER_CPU];
    return cgroup_has(cgroup, CONTROLLER_CPU) &&
           (folder->unified || faccessat(folder->dir, "cpuacct.usage", F_OK, 0) == 0);
}

uint64_t cgroup_cpu_ms(const struct cgroup *cgroup)
{
    bool unified = cgroup->of[CONTROLLER_CPU].unified;
    return read_number(cgroup, CONTROLLER_CPU, "cpuacct.usage", "cpu.stat",
                       unified ? "usage_usec " : "") /
           (unified ? 1000 : 1000000);
}
