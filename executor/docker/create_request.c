#include "executor/docker/create_request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "executor/cgroup/cgroup.h"
#include "executor/docker/cleanup.h"
#include "executor/docker/mounts.h"
#include "executor/setup/standard_mounts.h"

enum {
    OPEN_FILES = 16384,
    /* gVisor's threads on the host grow with the processes inside it, and gVisor hangs if it cannot
     * start a thread. */
    GVISOR_THREADS = 512,
    GVISOR_THREADS_EACH = 8,
    MAX_PIDS = 4 * 1024 * 1024,
};

uid_t create_request_user(void)
{
    return geteuid() == 0 ? engine_host_id() : geteuid();
}

gid_t create_request_group(void)
{
    return geteuid() == 0 ? engine_host_id() : getegid();
}

struct limits create_request_cgroup_limits(const struct docker_plan *plan,
                                           const struct container_spec *spec)
{
    struct limits limits = spec->limits;
    uint64_t *pids = &limits.of[LIMIT_PIDS];
    /* The extra process is the init. */
    *pids = plan->gvisor ? GVISOR_THREADS + GVISOR_THREADS_EACH * *pids : *pids + 1;
    *pids = *pids < MAX_PIDS ? *pids : MAX_PIDS;
    return limits;
}

/* The ulimits are always sent, because Podman's defaults are higher than a confined daemon may set.
 * Podman also holds its own limit on processes to pid_max. */
static json_t *ulimit_within_ours(const char *name, int resource, rlim_t wanted)
{
    struct rlimit ours = {0};
    getrlimit(resource, &ours);
    json_int_t value = (json_int_t)(ours.rlim_max < wanted ? ours.rlim_max : wanted);
    return json_pack("{ss sI sI}", "Name", name, "Soft", value, "Hard", value);
}

static json_t *describe_limits(const struct docker_plan *plan, const struct container_spec *spec)
{
    char pid_max[32];
    io_read_setting(AT_FDCWD, "/proc/sys/kernel/pid_max", pid_max, sizeof pid_max);
    struct limits limits = create_request_cgroup_limits(plan, spec);
    json_int_t memory = (json_int_t)limits.of[LIMIT_MEMORY];
    json_int_t pids = (json_int_t)limits.of[LIMIT_PIDS];
    return json_pack(
        "{sI sI si sI sI si s[oo]}", "Memory", memory, "MemorySwap", memory, "CpuPeriod",
        CGROUP_CPU_PERIOD_US, "CpuQuota", (json_int_t)cgroup_cpu_quota(&limits), "PidsLimit",
        pids > CREATE_REQUEST_MIN_PIDS ? pids : CREATE_REQUEST_MIN_PIDS, "OomScoreAdj", 1000,
        "Ulimits", ulimit_within_ours("nofile", RLIMIT_NOFILE, OPEN_FILES),
        ulimit_within_ours("nproc", RLIMIT_NPROC, io_setting_field(pid_max, "") ?: MAX_PIDS));
}

/* gVisor lets a process kill or stop a PID 1 of the same user. So under gVisor the init runs as
 * root, with just enough capabilities to start the command as another user, watch it and end it. */
static json_t *list_capabilities(const struct docker_plan *plan)
{
    return plan->gvisor
               ? json_pack("[sssss]", "SETUID", "SETGID", "KILL", "SYS_PTRACE", "DAC_READ_SEARCH")
               : json_array();
}

/* SELinux denies a labelled container the host's files unless they are relabelled. Relabelling
 * would not be enough, because the init must connect to a socket, and SELinux judges that by the
 * label of the listening process. It would also change the user's own --mount folders. So the
 * container gets no label, and is confined as a bubblewrap container is. */
static json_t *list_security_options(const struct docker_plan *plan)
{
    return json_pack("[ss*s*]", "no-new-privileges", plan->selinux ? "label=disable" : NULL,
                     /* Podman lacks ReadonlyPaths. */
                     plan->api.podman ? "mask=/proc/pressure" : NULL);
}

static json_t *describe_isolation(const struct docker_plan *plan)
{
    /* clang-format off */
    return json_pack("{sb sb sb ss ss ss ss s[s] so so s{ss} s{ss} s{ss} s[ssssss] ss*}",
                     "AutoRemove", true,
                     "ReadonlyRootfs", true,
                     "Init", false,
                     "NetworkMode", "none",
                     "IpcMode", "none", /* a private namespace with no /dev/shm */
                     "CgroupnsMode", "private",
                     "UsernsMode", "host", /* keeps the outbox's owner the same */
                     "CapDrop", "ALL",
                     "CapAdd", list_capabilities(plan),
                     "SecurityOpt", list_security_options(plan),
                     /* This lets the init answer DNS, and listen on a granted host's port. */
                     "Sysctls", "net.ipv4.ip_unprivileged_port_start", "0",
                     "LogConfig", "Type", "none",
                     "RestartPolicy", "Name", "no",
                     "ReadonlyPaths", "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys",
                         /* All but the last are defaults. */
                         "/proc/sysrq-trigger", "/proc/pressure",
                     "Runtime", plan->api.podman ? NULL : plan->runtime);
    /* clang-format on */
}

int create_request_write(struct docker_plan *plan, const struct container_spec *spec,
                         const struct machine_files *machine, json_t **request, struct error *err)
{
    OWNED_DOCKER_MOUNTS mounts = {.plan = plan, .spec = spec, .machine = machine};
    if (docker_mounts_make(&mounts, err) < 0)
        return -1;
    json_auto_t *host = describe_isolation(plan);
    if (json_object_update_new(host, describe_limits(plan, spec)) < 0 ||
        json_object_set(host, "Mounts", mounts.mounts) < 0)
        return error_memory(err);
    /* A health check would run a program of the image's outside the init's filter. */
    /* clang-format off */
    *request = json_pack("{ss so ss ss s[s] sO s{s[s]} s{ss} sO}",
                       "Image", value_text(plan->image, "Id"),
                       "User", plan->gvisor ? json_string("0:0")
                                           : json_sprintf("%u:%u", create_request_user(), create_request_group()),
                       "Hostname", STANDARD_HOSTNAME,
                       "WorkingDir", "/outbox",
                       "Entrypoint", mounts.init,
                       "Cmd", mounts.points,
                       "Healthcheck", "Test", "NONE",
                       "Labels", CLEANUP_LABEL, plan->name,
                       "HostConfig", host);
    /* clang-format on */
    return *request ? 0 : error_memory(err);
}

static int dropped(const char *what, struct error *err)
{
    return error_set(err, ERROR_REFUSED,
                     "the Docker daemon dropped %s; see what 'docker info' warns of, or use the "
                     "default engine",
                     what);
}

static bool has_swap(void)
{
    struct sysinfo host;
    return sysinfo(&host) < 0 || host.totalswap > 0;
}

static const json_t *find_mount(const json_t *mounts, const char *key, const char *path)
{
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (strcmp(value_text(json_array_get(mounts, i), key), path) == 0)
            return json_array_get(mounts, i);
    return NULL;
}

static int check_mounts(const json_t *asked, const json_t *made, struct error *err)
{
    for (size_t i = 0; i < json_array_size(asked); i++) {
        const json_t *mount = json_array_get(asked, i);
        const json_t *found = find_mount(made, "Destination", value_text(mount, "Target"));
        if (!found || json_is_true(json_object_get(found, "RW")) ==
                          json_is_true(json_object_get(mount, "ReadOnly")))
            return dropped(value_text(mount, "Target"), err);
    }
    for (size_t i = 0; i < json_array_size(made); i++) {
        const char *path = value_text(json_array_get(made, i), "Destination");
        if (!find_mount(asked, "Target", path))
            return error_set(
                err, ERROR_REFUSED,
                "the image or the daemon adds a volume at '%s'; use the default engine", path);
    }
    return 0;
}

int create_request_check(const json_t *request, const json_t *made, struct error *err)
{
    static const struct {
        const char *key;
        const char *words;
    } promises[] = {
        {"Memory", "the limit on memory"},
        {"MemorySwap", "the limit on swap"},
        {"CpuPeriod", "the limit on CPU"},
        {"CpuQuota", "the limit on CPU"},
        {"PidsLimit", "the limit on processes"},
        {"ReadonlyRootfs", "the read-only root"},
        {"NetworkMode", "the lack of a network"},
        {"AutoRemove", "the container's removal"},
        {"Runtime", "the runtime"},
    };
    const json_t *asked = json_object_get(request, "HostConfig");
    const json_t *granted = json_object_get(made, "HostConfig");
    for (size_t i = 0; i < COUNT_OF(promises); i++) {
        const char *key = promises[i].key;
        const json_t *value = json_object_get(asked, key);
        if (value && !json_equal(value, json_object_get(granted, key)) &&
            (strcmp(key, "MemorySwap") != 0 || has_swap()))
            return dropped(promises[i].words, err);
    }
    return check_mounts(json_object_get(asked, "Mounts"), json_object_get(made, "Mounts"), err);
}
