/* The default engine. bubblewrap makes the namespaces and the mounts; the init does the rest. */
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/mutex.h"
#include "executor/bubblewrap/host_check.h"
#include "executor/bubblewrap/launch.h"
#include "executor/setup/host_image.h"
#include "executor/setup/host_mounts.h"
#include "executor/setup/standard_mounts.h"
#include "executor/supervise/exec.h"

enum {
    MOST_COPIED_BYTES = 256 * 1024,
    FDS_AFTER_COPIES = STANDARD_FILE_COUNT + 1,
};

struct bubblewrap_container {
    struct container base;
    pid_t monitor; /* the bwrap process outside the container, which outlives the init */
};

/* A bubblewrap command line in the making, and the open files that it refers to. */
struct setup {
    struct buffer argv;
    struct launch launch;
    int files[CHILD_MAX_FDS];
    size_t file_count;
    char init[32]; /* its path inside */
    int failure;   /* the first errno */
};

static void setup_free(struct setup *setup)
{
    buffer_free(&setup->argv);
    while (setup->file_count > 0)
        fd_close(&setup->files[--setup->file_count]);
}

static void __attribute__((sentinel)) add_words(struct setup *setup, ...)
{
    va_list words;
    va_start(words, setup);
    for (const char *word; (word = va_arg(words, const char *));)
        buffer_append_item(&setup->argv, word);
    va_end(words);
}

#define ADD(setup, ...) add_words(setup, __VA_ARGS__, NULL)

/* Takes `file`, which may have failed. */
static int hold(struct setup *setup, int file)
{
    setup->files[setup->file_count++] = file;
    if (file < 0 && setup->failure == 0)
        setup->failure = errno;
    return file;
}

/* Takes `file`, and returns its number in bubblewrap. */
static struct units_text pass_on(struct setup *setup, int file)
{
    setup->launch.fds[setup->launch.fd_count] = hold(setup, file);
    return units_count(setup->launch.fd_count++);
}

static void add_file(struct setup *setup, const char *mode, const char *how, const char *path,
                     const void *data, size_t size)
{
    ADD(setup, "--perms", mode, how, pass_on(setup, io_memory_file(data, size)).text, path);
}

/* A small file is copied sooner than it is mounted. We may be root, so only if it is one that
 * anyone could find and read. */
static bool add_copy(struct setup *setup, const char *path)
{
    struct stat status;
    if (setup->launch.fd_count + FDS_AFTER_COPIES >= CHILD_MAX_FDS ||
        strrchr(path, '/') != path + strlen("/etc") || !dir_contains("/etc", path))
        return false;
    OWNED_FD file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        (status.st_mode & 0444) != 0444 || status.st_size > MOST_COPIED_BYTES ||
        dir_has_attributes(file))
        return false;
    ADD(setup, "--perms", "0444", "--file", pass_on(setup, fd_take(&file)).text, path);
    return true;
}

static void add_host_image(struct setup *setup)
{
    OWNED_BUFFER paths = {0};
    host_image_paths(&paths);
    setup->argv.failed |= paths.failed;
    ADD(setup, "--dir", "/etc");
    for (const char *path = NULL; (path = buffer_next_item(&paths, path));) {
        /* Where /bin and its kin are links into /usr, a link is all that they need. */
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) > 0 && !dir_contains("/etc", path) &&
            (dir_contains("usr", target) || dir_contains("/usr", target)))
            ADD(setup, "--symlink", target, path);
        else if (!add_copy(setup, path))
            ADD(setup, "--ro-bind-try", path, path);
    }
    for (size_t i = 0; i < STANDARD_FILE_COUNT; i++) {
        struct standard_file file = standard_file(i, STANDARD_USER_ID, STANDARD_USER_ID);
        char path[32];
        snprintf(path, sizeof path, "/etc/%s", file.name);
        add_file(setup, "0444", "--file", path, file.text, strlen(file.text));
    }
}

static void add_bind(struct setup *setup, const char *how, const char *name, const char *path)
{
    ADD(setup, how);
    buffer_printf(&setup->argv, "%s/", launch_folder_path(setup->launch.spec->folder));
    ADD(setup, name, path);
}

static void add_image(struct setup *setup, const struct container_spec *spec)
{
    if (!spec->root)
        add_host_image(setup);
    else if (launch_stages(spec))
        add_bind(setup, "--ro-bind", MOUNTS_ROOT, "/");
    else
        ADD(setup, "--ro-bind", spec->root, "/");
}

/* All the runs of a process share one copy, which is sealed. Fails with errno set. */
static int open_init(const void *init, size_t size)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int program = -1;
    HOLD(&mutex);
    if (program < 0)
        program = io_memory_program("outseal-init", init, size);
    return program < 0 ? -1 : fcntl(program, F_DUPFD_CLOEXEC, 0);
}

/* It is run straight from memory, unless the host forbids that and bubblewrap must copy it. */
static void add_init(struct setup *setup, const struct container_spec *spec)
{
    size_t size;
    const void *init = standard_init(&size);
    int program = open_init(init, size);
    if (program >= 0 || errno != EACCES) {
        snprintf(setup->init, sizeof setup->init, "/proc/self/fd/%s", pass_on(setup, program).text);
        return;
    }
    snprintf(setup->init, sizeof setup->init, STANDARD_INIT_PATH);
    add_file(setup, "0555", spec->root ? "--ro-bind-data" : "--file", setup->init, init, size);
}

static void add_grants(struct setup *setup, const struct container_spec *spec)
{
    if (spec->egress_port)
        add_bind(setup, "--ro-bind", JOB_EGRESS, INIT_EGRESS_PATH);
    BUFFER_EACH (const struct job_mount, mount, &spec->mounts)
        add_bind(setup, "--ro-bind", mounts_point(&spec->mounts, mount).name, mount->target);
}

static void add_container(struct setup *setup, const struct container_spec *spec)
{
    /* Each by name: --unshare-all goes on without the user and cgroup ones if they fail. */
    ADD(setup, "bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc",
        "--unshare-uts", "--unshare-cgroup", "--disable-userns", "--cap-drop", "ALL");
    struct units_text id = units_count(STANDARD_USER_ID);
    ADD(setup, "--uid", id.text, "--gid", id.text, "--hostname", STANDARD_HOSTNAME);
    /* Not --die-with-parent: a monitor killed just after its fork leaves the child waiting for it
     * for ever. The init ends the container when the broker's socket closes. */
    ADD(setup, "--as-pid-1", "--new-session");
    add_image(setup, spec);
    add_init(setup, spec);

    ADD(setup, "--proc", "/proc", "--dev", "/dev");
    if (access("/proc/keys", F_OK) == 0) /* it lists the names of the caller's kernel keys */
        ADD(setup, "--ro-bind", "/dev/null", "/proc/keys");
    add_bind(setup, "--ro-bind", JOB_INBOX, "/inbox");
    add_bind(setup, "--bind", JOB_OUTBOX, "/outbox");
    if (spec->scratch) {
        add_bind(setup, "--bind", JOB_TMP, "/tmp");
        add_bind(setup, "--bind", JOB_SHM, "/dev/shm");
    } else {
        ADD(setup, "--dir", "/tmp");
    }
    add_grants(setup, spec);
    ADD(setup, "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/");
    ADD(setup, "--chdir", "/outbox", "--", setup->init);
}

static struct init_spec describe_to_init(const struct container *container)
{
    const struct container_spec *spec = &container->spec;
    bool samples_cpu = !cgroup_has(container->cgroup, CONTROLLER_CPU);
    return (struct init_spec){
        .pids = spec->limits.of[LIMIT_PIDS],
        .cores = samples_cpu ? (spec->limits.of[LIMIT_CPUS] + 999) / 1000 : 0,
        .samples_memory = !cgroup_has(container->cgroup, CONTROLLER_MEMORY),
        .relay_port = spec->egress_port,
    };
}

static void reap(struct container *container)
{
    pid_t monitor = ((struct bubblewrap_container *)container)->monitor;
    if (!container->init.ready) {
        /* The monitor's process group may hold a child that is still setting up. */
        kill(monitor, SIGKILL);
        kill(-monitor, SIGKILL);
    }
    while (waitpid(monitor, NULL, 0) < 0 && errno == EINTR)
        ;
}

static int start(struct bubblewrap_container *own, const char *bwrap_path, struct error *err)
{
    struct container *container = &own->base;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_errno(err, errno, "cannot make a socket");
    OWNED_FD ours = sockets[0];
    OWNED_FD theirs = sockets[1];
    OWNED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct init_spec init_spec = describe_to_init(container);
    if (nothing < 0 || !init_send(ours, &init_spec, sizeof init_spec, NULL, 0))
        return error_errno(err, errno, "cannot prepare the container");

    OWNED(setup_free) struct setup setup = {0};
    setup.launch = (struct launch){
        .program = bwrap_path,
        .argv = &setup.argv,
        .fds = {nothing, nothing, container->error_fd, [INIT_FD_CONTROL] = theirs},
        .fd_count = INIT_FD_CONTROL + 1,
        .cgroup = container->cgroup,
        .spec = &container->spec,
    };
    add_container(&setup, &container->spec);
    if (setup.failure != 0)
        return error_errno(err, setup.failure, "cannot prepare the container");
    if (buffer_check(&setup.argv, err) < 0 || launch_start(&setup.launch, &own->monitor, err) < 0)
        return -1;
    container_attach(container, fd_take(&ours));
    return 0;
}

static int create(const struct container_spec *spec, struct plan *plan,
                  struct container **container, struct error *err)
{
    struct bubblewrap_container *own = calloc(1, sizeof *own);
    *container = (struct container *)own;
    if (!own)
        return error_memory(err);
    own->base = (struct container){.engine = &bubblewrap_engine,
                                   .spec = *spec,
                                   .reap = reap,
                                   .explain_start_failure = host_check_explain,
                                   .cgroup = TAKE(plan->cgroup)};
    if (container_open(&own->base, err) < 0 || mounts_make_points(spec, err) < 0 ||
        cgroup_create(own->base.cgroup, &spec->limits, err) < 0)
        return -1;
    return start(own, plan->bwrap_path.data, err);
}

static void destroy(struct container *container)
{
    if (container)
        container_close(container);
    free(container);
}

static int make_plan(const char *id, const struct engine_choice *choice, struct plan *plan,
                     struct error *err)
{
    if (choice->runtime)
        return error_set(err, ERROR_INVALID, "--runtime is Docker's; add --engine docker");
    if (host_check_check_kernel(err) < 0 ||
        host_check_find_bubblewrap(&plan->bwrap_path, err) < 0 ||
        cgroup_plan(id, &plan->cgroup, &plan->residue, err) < 0)
        return -1;
    enum enforcement *how = plan->enforcement;
    how[LIMIT_TIMEOUT] = how[LIMIT_LOG_SIZE] = ENFORCED_BROKER;
    how[LIMIT_OUTBOX_SIZE] = ENFORCED_WATCHDOG;
    how[LIMIT_MEMORY] = cgroup_enforcement(plan->cgroup, CONTROLLER_MEMORY, ENFORCED_SAMPLED);
    how[LIMIT_CPUS] = cgroup_enforcement(plan->cgroup, CONTROLLER_CPU, ENFORCED_SAMPLED);
    how[LIMIT_PIDS] = cgroup_enforcement(plan->cgroup, CONTROLLER_PIDS, ENFORCED_RLIMIT);
    return 0;
}

static void release_plan(struct plan *plan)
{
    cgroup_free(TAKE(plan->cgroup));
    buffer_free(&plan->residue);
    buffer_free(&plan->bwrap_path);
}

static int sweep_cgroups(const char *id, const struct buffer *residue, bool brief,
                         struct error *err)
{
    /* Last first: that is the freezer, and nothing can leave the others until it thaws. */
    const char *paths[CONTROLLER_COUNT];
    size_t count = 0;
    for (const char *path = NULL;
         count < COUNT_OF(paths) && (path = buffer_next_item(residue, path));)
        paths[count++] = path;
    /* A process that holds up one cgroup is in the others too, and is waited for only once. */
    int result = 0;
    while (count > 0)
        if (cgroup_sweep(id, paths[--count], !brief && result == 0, err) < 0)
            result = -1;
    return result;
}

const struct engine bubblewrap_engine = {
    .name = "bubblewrap",
    .plan = make_plan,
    .release = release_plan,
    .create = create,
    .exec = exec_in_container,
    .pause = container_pause,
    .resume = container_resume,
    .destroy = destroy,
    .sweep = sweep_cgroups,
};
