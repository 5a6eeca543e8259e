#include "executor/docker/container.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/os/unix_listener.h"
#include "executor/docker/cleanup.h"
#include "executor/docker/create_request.h"
#include "executor/setup/host_mounts.h"
#include "executor/setup/standard_mounts.h"
#include "executor/supervise/container.h"

#define GVISOR_ADVICE "give runsc the runtimeArgs --network=none and --host-uds=open in daemon.json"
#define HOME_ADVICE "the image has no room for " STANDARD_HOME ", so add --no-home"
#define MOUNT_POINT_ADVICE "no mount point may be a symbolic link or a file in the image"

enum {
    POLL_MS = 200,
    START_TIMEOUT_MS = 60000,
    EXIT_TIMEOUT_MS = 1000,
    /* Docker may take ten seconds to kill a container. A later run's cleanup_remove_stale removes
     * whatever a slower daemon keeps. */
    CLEANUP_TIMEOUT_S = 12,
};

struct docker_container {
    struct container base;
    struct docker_plan *plan;
    char id[65];
    time_t created;
    int pidfd; /* This turns readable when the container's first process on the host ends. */
    bool to_remove;
};

/* Asks the daemon's event log, because a container that is killed whole may lose its cgroup before
 * the cgroup can be read. */
static bool was_out_of_memory(const struct docker_container *docker)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_auto_t *event = NULL;
    api_call(&docker->plan->api, "GET", NULL, &event, &(struct error){0},
             "/events?since=%jd&until=%jd.%09ld&%s", (intmax_t)docker->created,
             (intmax_t)now.tv_sec, now.tv_nsec,
             api_filter("event", "oom", "container", docker->id).text);
    return event;
}

/* Removes the container, and returns whether the daemon still answers. */
static bool remove_from_daemon(struct docker_container *docker)
{
    struct docker_api *api = &docker->plan->api;
    api->timeout_s = CLEANUP_TIMEOUT_S;
    if (docker->to_remove)
        cleanup_remove_container(api, docker->plan->name, io_is_ready(docker->pidfd),
                                 &(struct error){0});
    docker->to_remove = false;
    return api->status != 0;
}

/* The init ends now that its socket is closed, even if the daemon has failed. */
static void reap(struct container *container)
{
    struct docker_container *docker = (struct docker_container *)container;
    if (!io_await(docker->pidfd, EXIT_TIMEOUT_MS) &&
        syscall(SYS_pidfd_send_signal, docker->pidfd, SIGKILL, NULL, 0) == 0)
        io_await(docker->pidfd, EXIT_TIMEOUT_MS);
    bool answers = remove_from_daemon(docker);
    while (!io_await(docker->pidfd, -1))
        ;
    if (answers && container->init.report.type == 0 && !docker->plan->api.podman)
        container->ran_out_of_memory |= was_out_of_memory(docker);
}

static int inspect(const struct docker_container *docker, json_t **made, struct error *err)
{
    return api_call(&docker->plan->api, "GET", NULL, made, err, "/containers/%s/json",
                    docker->plan->name);
}

static int create(struct docker_container *docker, struct error *err)
{
    struct docker_plan *plan = docker->plan;
    json_auto_t *request = NULL;
    json_auto_t *made = NULL;
    /* Writing the request may make a container of the same name; see empty_folders.h. */
    docker->to_remove = docker->base.spec.overlaid.paths.size > 0;
    if (create_request_write(plan, &docker->base.spec, &docker->base.machine, &request, err) < 0)
        return -1;
    docker->to_remove = true;
    docker->created = time(NULL);
    if (api_call(&plan->api, "POST", json_incref(request), NULL, err, "/containers/create?name=%s",
                 plan->name) < 0)
        return strstr(err->message, "does not exist")
                   ? error_advise(err, "keep the store where the daemon sees it at the same path")
                   : -1;
    if (inspect(docker, &made, err) < 0)
        return -1;
    snprintf(docker->id, sizeof docker->id, "%s", value_text(made, "Id"));
    return create_request_check(request, made, err);
}

/* Waits for the init to connect, and returns its socket. Sets `pid` to the container's first
 * process, as the daemon numbers it. */
static int await_init(const struct docker_container *docker, int listener, pid_t *pid,
                      struct error *err)
{
    for (uint64_t end = clock_ms() + START_TIMEOUT_MS; clock_ms() < end;) {
        if (io_is_ready(docker->base.spec.cancel_fd))
            break;
        io_await(listener, POLL_MS);
        OWNED_FD control = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        json_auto_t *made = NULL;
        if (inspect(docker, &made, err) < 0 && docker->plan->api.status != 404)
            return -1;
        *pid = (pid_t)json_integer_value(json_object_get(json_object_get(made, "State"), "Pid"));
        if (*pid <= 0)
            break;
        if (control >= 0)
            return fd_take(&control);
    }
    return error_set(
        err, ERROR_REFUSED, "the container's init did not call back; %s",
        docker->plan->gvisor
            ? GVISOR_ADVICE ", and enough --memory"
            : "the runtime must let it reach a unix socket of the host, and " MOUNT_POINT_ADVICE);
}

/* A daemon may claim a limit that it has not set, so the limits are read from the kernel. */
static int check_running(struct docker_container *docker, pid_t pid, struct error *err)
{
    struct docker_plan *plan = docker->plan;
    struct limits limits = create_request_cgroup_limits(plan, &docker->base.spec);
    docker->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (cgroup_observe(pid, docker->id, &docker->base.cgroup, err) < 0 || docker->pidfd < 0)
        return error_set(err, ERROR_REFUSED,
                         "the container's processes and cgroups cannot be seen from here; run "
                         "Outseal on the daemon's own host, outside any container");
    if (limits.of[LIMIT_PIDS] < CREATE_REQUEST_MIN_PIDS &&
        api_call(&plan->api, "POST",
                 json_pack("{sI}", "PidsLimit", (json_int_t)limits.of[LIMIT_PIDS]), NULL, err,
                 "/containers/%s/update", plan->name) < 0)
        return error_set(err, ERROR_REFUSED,
                         "this daemon cannot lower a running container's limit on processes; give "
                         "--pids %d or more",
                         CREATE_REQUEST_MIN_PIDS);
    enum limit lacking = cgroup_find_missing_limit(docker->base.cgroup, &limits);
    if (lacking < LIMIT_COUNT)
        return error_set(err, ERROR_REFUSED,
                         "the Docker daemon dropped --%s: the container's cgroup does not have it; "
                         "see what 'docker info' warns of, or use the default engine",
                         limit_rules[lacking].flag);
    cgroup_limit_network_buffers(docker->base.cgroup, &limits);
    /* The daemon found each mount by its path, which could have been replaced since the broker's
     * check. */
    BUFFER_EACH (const struct host_mount, mount, &docker->base.spec.mounts) {
        struct stat status;
        if (stat(mount->source, &status) < 0 || !host_mounts_is_same(mount, &status))
            return error_set(err, ERROR_CONFLICT, "%s was replaced meanwhile; try again",
                             mount->source);
    }
    return 0;
}

static int send_init_spec(const struct docker_container *docker, int control, struct error *err)
{
    const struct container *container = &docker->base;
    struct init_spec spec = {.cpus = container->machine.cpus};
    /* Outside gVisor there is no user namespace, so RLIMIT_NPROC would count all the user's
     * processes. */
    if (docker->plan->gvisor) {
        spec.pids = container->spec.limits.of[LIMIT_PIDS];
        spec.pins_cpus = spec.cpus > 0; /* gVisor only pretends to pin, so runs share no core. */
        spec.gvisor_user = create_request_user();
        spec.gvisor_group = create_request_group();
    }
    /* Under gVisor, only the file's mode keeps the command from opening it through /proc/1/fd. */
    if (fchmod(container->error_fd, 0) < 0 ||
        !init_client_describe(control, spec, &container->spec, container->error_fd))
        return error_errno(err, errno, "cannot reach the container's init");
    return 0;
}

static int advise_on_start(const struct docker_plan *plan, struct error *err)
{
    if (strstr(err->message, STANDARD_HOME))
        return error_advise(err, HOME_ADVICE);
    if (plan->gvisor && strstr(err->message, INIT_CONTROL_PATH))
        return error_advise(err, GVISOR_ADVICE);
    if (plan->gvisor && strstr(err->message, "status 137"))
        return error_advise(err, "gVisor itself needs some of --memory; raise that");
    if (plan->gvisor && strstr(err->message, "waiting for sandbox to start"))
        return error_advise(err, MOUNT_POINT_ADVICE "; if /home is one, add --no-home");
    return strstr(err->message, "mount") ? error_advise(err, MOUNT_POINT_ADVICE) : -1;
}

static int start(struct docker_container *docker, struct error *err)
{
    OWNED_FD dir = dir_open(AT_FDCWD, docker->base.spec.folder);
    OWNED_FD own = dir_ensure(dir, CREATE_REQUEST_FOLDER, 0755);
    OWNED_FD listener = unix_listener_open(dir, CREATE_REQUEST_CONTROL, SOCK_SEQPACKET);
    if (own < 0 || listener < 0)
        return error_errno(err, errno, "cannot prepare the container");
    struct statvfs disk;
    if (docker->plan->gvisor && fstatvfs(dir, &disk) == 0 && disk.f_flag & ST_NOEXEC)
        return error_set(
            err, ERROR_REFUSED,
            "gVisor cannot run the init from a file system that is noexec; move the store");
    if (create(docker, err) < 0)
        return -1;
    if (api_call(&docker->plan->api, "POST", NULL, NULL, err, "/containers/%s/start",
                 docker->plan->name) < 0)
        return advise_on_start(docker->plan, err);

    pid_t pid = 0;
    OWNED_FD control = await_init(docker, listener, &pid, err);
    fd_close(&listener); /* The listener closes before there is a command that could connect too. */
    if (control < 0 || check_running(docker, pid, err) < 0 ||
        send_init_spec(docker, control, err) < 0)
        return -1;
    container_attach(&docker->base, fd_take(&control));
    return 0;
}

static int explain_start_failure(const char *output, struct error *err)
{
    if (!output[0])
        return -1;
    error_record(err, ERROR_REFUSED, "cannot start a container: %.*s", (int)strcspn(output, "\n"),
                 output);
    return strstr(output, STANDARD_HOME " " INIT_LINKED_POINT) ? error_advise(err, HOME_ADVICE)
                                                               : -1;
}

int docker_container_create(const struct container_spec *spec, struct container_plan *plan,
                            struct container **container, struct error *err)
{
    struct docker_container *docker = calloc(1, sizeof *docker);
    *container = (struct container *)docker;
    if (!docker)
        return error_memory(err);
    *docker = (struct docker_container){
        .base = {.engine = &docker_engine,
                 .spec = *spec,
                 .reap = reap,
                 .explain_start_failure = explain_start_failure},
        .plan = plan->docker,
        .pidfd = -1,
    };
    if (container_open(&docker->base, err) < 0)
        return -1;
    plan->docker->api.cancel_fd = &docker->base.spec.cancel_fd;
    int result = start(docker, err);
    plan->docker->api.cancel_fd = NULL;
    if (result == 0)
        return 0;
    return io_is_ready(spec->cancel_fd) ? io_cancelled(err)
                                        : error_wrap(err, "cannot start a container");
}

void docker_container_destroy(struct container *container)
{
    struct docker_container *docker = (struct docker_container *)container;
    if (!docker)
        return;
    container_close(container);
    if (remove_from_daemon(docker) && docker->plan->has_volumes)
        cleanup_remove_volumes(&docker->plan->api, docker->plan->name, &(struct error){0});
    fd_close(&docker->pidfd);
    free(docker);
}
