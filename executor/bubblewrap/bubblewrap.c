/* Implements the default engine. The bwrap program makes the namespaces and the mounts, and the
 * init inside the container does the rest. */
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/mutex.h"
#include "base/os/child.h"
#include "executor/bubblewrap/host_requirements.h"
#include "executor/bubblewrap/launch.h"
#include "executor/setup/host_image.h"
#include "executor/setup/host_mounts.h"
#include "executor/setup/overlaid_folders.h"
#include "executor/setup/standard_mounts.h"
#include "executor/supervise/exec.h"

struct bubblewrap_container {
    struct container base;
    pid_t monitor; /* the bwrap process outside the container, which outlives the init */
};

/* A bwrap command line that is being built, with the open files that it refers to. */
struct bwrap_args {
    struct buffer argv;
    struct launch launch;
    char init[32]; /* the init's path inside the container */
    int failure;   /* the errno of the first file that could not be opened */
};

static void bwrap_args_free(struct bwrap_args *args)
{
    buffer_free(&args->argv);
    while (args->launch.fd_count > INIT_FD_CONTROL + 1)
        fd_close(&args->launch.fds[--args->launch.fd_count]);
}

static void __attribute__((sentinel)) add_words(struct bwrap_args *args, ...)
{
    va_list words;
    va_start(words, args);
    for (const char *word; (word = va_arg(words, const char *));)
        buffer_append_item(&args->argv, word);
    va_end(words);
}

#define ADD(args, ...) add_words(args, __VA_ARGS__, NULL)

/* Takes ownership of `file`, which is -1 if it could not be opened, and returns the number that the
 * file will have in bwrap. */
static struct units_text pass_file(struct bwrap_args *args, int file)
{
    if (file < 0 && args->failure == 0)
        args->failure = errno;
    args->launch.fds[args->launch.fd_count] = file;
    return units_count(args->launch.fd_count++);
}

static void add_file(struct bwrap_args *args, const char *mode, const char *how, const char *path,
                     const void *data, size_t size)
{
    ADD(args, "--perms", mode, how, pass_file(args, io_memory_file(data, size)).text, path);
}

static void add_bind(struct bwrap_args *args, const char *how, const char *name, const char *path)
{
    ADD(args, how);
    buffer_printf(&args->argv, "%s/", launch_folder_path(args->launch.spec->folder));
    ADD(args, name, path);
}

static void add_host_folders(struct bwrap_args *args)
{
    OWNED_BUFFER paths = {0};
    host_image_paths(&paths);
    args->argv.failed |= paths.failed;
    for (const char *path = NULL; (path = buffer_next_item(&paths, path));) {
        /* Where /bin and similar folders are links into /usr, the container needs only the link. */
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) > 0 &&
            (dir_contains("usr", target) || dir_contains("/usr", target)))
            ADD(args, "--symlink", target, path);
        else
            ADD(args, "--ro-bind-try", path, path);
    }
}

static void add_snapshot_part(struct bwrap_args *args, const struct container_spec *spec,
                              const char *part)
{
    char path[PATH_MAX];
    if (!spec->host_snapshot)
        return;
    snprintf(path, sizeof path, "%s%s", spec->host_snapshot, part);
    if (dir_contains(spec->folder, path))
        add_bind(args, "--ro-bind-try", path + strlen(spec->folder) + 1, part);
    else
        ADD(args, "--ro-bind-try", path, part);
}

static void add_host_image(struct bwrap_args *args, const struct container_spec *spec)
{
    for (const char *const *part = host_image_snapshot_parts; *part; part++)
        add_snapshot_part(args, spec, *part);
    add_host_folders(args);
    add_snapshot_part(args, spec, HOST_IMAGE_LOCAL_ETC);
    if (host_image_lacks_python())
        add_file(args, "0555", "--file", STANDARD_PYTHON_PATH, STANDARD_PYTHON_SCRIPT,
                 strlen(STANDARD_PYTHON_SCRIPT));
}

static void add_image(struct bwrap_args *args, const struct container_spec *spec)
{
    if (!spec->root)
        add_host_image(args, spec);
    else if (launch_stages(spec))
        add_bind(args, spec->writable_root ? "--bind" : "--ro-bind", HOST_MOUNTS_ROOT, "/");
    else
        ADD(args, "--ro-bind", spec->root, "/");
}

/* Opens the init as a sealed file in memory, which all the runs of this process share. Fails with
 * errno set. */
static int open_init(const void *init, size_t size)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int program = -1;
    MUTEX_GUARD(&mutex);
    if (program < 0)
        program = io_memory_program("outseal-init", init, size);
    return program < 0 ? -1 : fcntl(program, F_DUPFD_CLOEXEC, 0);
}

/* The init runs straight from memory, unless the host forbids that and bwrap must copy it. */
static void add_init(struct bwrap_args *args, const struct container_spec *spec)
{
    size_t size;
    const void *init = standard_init(&size);
    int program = open_init(init, size);
    if (program >= 0 || errno != EACCES) {
        snprintf(args->init, sizeof args->init, "/proc/self/fd/%s", pass_file(args, program).text);
        return;
    }
    snprintf(args->init, sizeof args->init, STANDARD_INIT_PATH);
    add_file(args, "0555", spec->root ? "--ro-bind-data" : "--file", args->init, init, size);
}

/* Appends the users that an image and its changes have, which follow the standard users in the
 * generated /etc/passwd. */
static void append_other_users(const struct container_spec *spec, struct buffer *text)
{
    OWNED_BUFFER path = {0};
    OWNED_BUFFER all = {0};
    size_t standard =
        strlen(standard_passwd(STANDARD_USER_ID, STANDARD_USER_ID, STANDARD_HOME).text);
    buffer_printf(&path, "%s/%setc/passwd", spec->root_layer ? spec->folder : spec->root,
                  spec->root_layer ? WORKSPACE_ROOT "/" : "");
    if (io_read_file(AT_FDCWD, buffer_text(&path), SIZE_MAX, &all, &(struct error){0}) == 0 &&
        all.size > standard)
        buffer_append(text, all.data + standard, all.size - standard);
}

/* Java and ssh find the home folder in /etc/passwd, so that file must agree with HOME. A writable
 * root keeps its own /etc/passwd, which a mount would stop the code from replacing. */
static void add_home(struct bwrap_args *args, const struct container_spec *spec)
{
    for (const char *path = NULL; (path = buffer_next_item(&spec->overlaid.paths, path));)
        add_bind(args, "--bind-try", overlaid_folders_point(&spec->overlaid, path).name, path);
    if (spec->home) {
        add_bind(args, "--bind",
                 overlaid_folders_exist(&spec->overlaid) ? OVERLAID_FOLDERS_HOME : WORKSPACE_HOME,
                 STANDARD_HOME);
    } else if (!spec->writable_root) {
        OWNED_BUFFER text = {0};
        buffer_printf(&text, "%s",
                      standard_passwd(STANDARD_USER_ID, STANDARD_USER_ID, "/tmp").text);
        if (spec->root)
            append_other_users(spec, &text);
        args->argv.failed |= text.failed;
        add_file(args, "0444", "--ro-bind-data", "/etc/passwd", text.data, text.size);
    }
}

static void add_grants(struct bwrap_args *args, const struct container_spec *spec)
{
    if (spec->egress_port)
        add_bind(args, "--ro-bind", WORKSPACE_EGRESS, INIT_EGRESS_PATH);
    if (spec->has_trust_files)
        add_bind(args, "--ro-bind", WORKSPACE_TRUST, STANDARD_TRUST_PATH);
    BUFFER_EACH (const struct host_mount, mount, &spec->mounts)
        add_bind(args, "--ro-bind", host_mounts_point(&spec->mounts, mount).name, mount->target);
}

static void add_container(struct bwrap_args *args, const struct container *container)
{
    const struct container_spec *spec = &container->spec;
    /* Each namespace is named, because --unshare-all carries on without the user and cgroup
     * namespaces if it cannot make them. */
    ADD(args, "bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc",
        "--unshare-uts", "--unshare-cgroup", "--disable-userns", "--cap-drop", "ALL");
    struct units_text id = units_count(spec->writable_root ? 0 : STANDARD_USER_ID);
    ADD(args, "--uid", id.text, "--gid", id.text, "--hostname", STANDARD_HOSTNAME);
    /* --die-with-parent is left out, because a monitor that is killed just after its fork would
     * leave the child waiting for ever. The init ends the container when the broker's socket
     * closes. */
    ADD(args, "--as-pid-1", "--new-session");
    add_image(args, spec);
    if (!spec->root)
        add_file(args, "0444", "--file", STANDARD_SITECUSTOMIZE_PATH, standard_sitecustomize(),
                 strlen(standard_sitecustomize()));
    add_init(args, spec);

    ADD(args, "--proc", "/proc", "--dev", "/dev");
    /* This file lists the names of the caller's kernel keys. */
    if (access("/proc/keys", F_OK) == 0)
        ADD(args, "--ro-bind", "/dev/null", "/proc/keys");
    for (const struct machine_mount *file = machine_files_mounts(&container->machine); file->name;
         file++)
        add_bind(args, "--ro-bind", file->name, file->target);
    add_bind(args, "--ro-bind", WORKSPACE_INBOX, "/inbox");
    add_bind(args, "--bind", WORKSPACE_OUTBOX, "/outbox");
    add_home(args, spec);
    if (spec->scratch) {
        add_bind(args, "--bind", WORKSPACE_TMP, "/tmp");
        add_bind(args, "--bind", WORKSPACE_VAR_TMP, "/var/tmp");
        add_bind(args, "--bind", WORKSPACE_SHM, "/dev/shm");
    } else if (spec->writable_root) {
        add_bind(args, "--ro-bind", WORKSPACE_TMP, "/tmp");
        add_bind(args, "--ro-bind", WORKSPACE_VAR_TMP, "/var/tmp");
    } else {
        ADD(args, "--dir", "/tmp", "--dir", "/var/tmp");
    }
    add_grants(args, spec);
    ADD(args, "--remount-ro", "/proc", "--remount-ro", "/dev");
    if (!spec->writable_root)
        ADD(args, "--remount-ro", "/");
    ADD(args, "--chdir", "/outbox", "--", args->init);
}

static struct init_spec describe_to_init(const struct container *container)
{
    const struct container_spec *spec = &container->spec;
    bool samples_cpu = !cgroup_has(container->cgroup, CONTROLLER_CPU);
    return (struct init_spec){
        .pids = spec->limits.of[LIMIT_PIDS],
        .cpus = container->machine.cpus,
        /* Sampling misses processes that start and exit between two samples. */
        .pins_cpus = samples_cpu && container->machine.cpus,
        .samples_memory = !cgroup_has(container->cgroup, CONTROLLER_MEMORY),
        .acts_as_root = spec->writable_root,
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
    child_wait(monitor, NULL);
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
    if (nothing < 0 ||
        !init_client_describe(ours, describe_to_init(container), &container->spec, -1))
        return error_errno(err, errno, "cannot prepare the container");

    OWNED(bwrap_args_free) struct bwrap_args args = {0};
    args.launch = (struct launch){
        .program = bwrap_path,
        .argv = &args.argv,
        .fds = {nothing, nothing, container->error_fd, [INIT_FD_CONTROL] = theirs},
        .fd_count = INIT_FD_CONTROL + 1,
        .cgroup = container->cgroup,
        .spec = &container->spec,
    };
    add_container(&args, container);
    if (args.failure != 0)
        return error_errno(err, args.failure, "cannot prepare the container");
    if (buffer_check(&args.argv, err) < 0 || launch_start(&args.launch, &own->monitor, err) < 0)
        return -1;
    container_attach(container, fd_take(&ours));
    return 0;
}

static int create(const struct container_spec *spec, struct container_plan *plan,
                  struct container **container, struct error *err)
{
    struct bubblewrap_container *own = calloc(1, sizeof *own);
    *container = (struct container *)own;
    if (!own)
        return error_memory(err);
    own->base = (struct container){.engine = &bubblewrap_engine,
                                   .spec = *spec,
                                   .reap = reap,
                                   .explain_start_failure = host_requirements_explain,
                                   .cgroup = TAKE(plan->cgroup)};
    if (overlaid_folders_exist(&spec->overlaid) && !launch_can_stage())
        own->base.spec.overlaid = (struct overlaid_folders){0};
    if (container_open(&own->base, err) < 0 || host_mounts_make_points(&own->base.spec, err) < 0 ||
        overlaid_folders_prepare(&own->base.spec, err) < 0 ||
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

static int make_plan(const char *id, const struct engine_choice *choice,
                     struct container_plan *plan, struct error *err)
{
    if (choice->runtime)
        return error_set(err, ERROR_INVALID, "--runtime is Docker's; add --engine docker");
    if (host_requirements_kernel(err) < 0 ||
        host_requirements_find_bubblewrap(&plan->bwrap_path, err) < 0 ||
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

static void release_plan(struct container_plan *plan)
{
    cgroup_free(TAKE(plan->cgroup));
    buffer_free(&plan->residue);
    buffer_free(&plan->bwrap_path);
}

static int sweep_cgroups(const char *id, const struct buffer *residue, bool brief,
                         struct error *err)
{
    /* The last cgroup is the freezer. It is removed first, because no process can leave the other
     * cgroups until it has thawed. */
    const char *paths[CONTROLLER_COUNT];
    size_t count = 0;
    for (const char *path = NULL;
         count < COUNT_OF(paths) && (path = buffer_next_item(residue, path));)
        paths[count++] = path;
    /* A process that delays one cgroup is in the others too, so it is waited for only once. */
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
