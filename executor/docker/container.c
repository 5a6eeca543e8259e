#include "executor/docker/container.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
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
#include "executor/setup/init_spec.h"
#include "executor/setup/stdio_pipes.h"
#include "executor/supervise/watchdog.h"

#define GUEST_CURE "give runsc the runtimeArgs --network=none and --host-uds=open in daemon.json"
#define POINT_CURE "no mount point may be a symbolic link or a file in the image"

enum {
    LOOK_MS = 200,
    START_PATIENCE_MS = 60000,
    EXIT_PATIENCE_MS = 1000,
    /* Docker may wait ten for a kill. What a slower daemon keeps is stale litter. */
    CLEAN_UP_PATIENCE_S = 12,
};

struct session {
    struct docker_plan *plan;
    const struct job *job;
    char id[65];
    time_t created;
    int pidfd; /* of its first process on the host */
    int complaints;
    struct cgroup *cgroup;
    bool to_remove;
};

/* A container that is killed whole takes its cgroup with it, maybe before that could be read. */
static bool was_out_of_memory(const struct session *session)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_auto_t *event = NULL;
    api_call(&session->plan->api, "GET", NULL, &event, &(struct error){0},
             "/events?since=%jd&until=%jd.%09ld&%s", (intmax_t)session->created,
             (intmax_t)now.tv_sec, now.tv_nsec,
             api_filter("event", "oom", "container", session->id).text);
    return event;
}

static bool has_ended(const struct session *session, int patience_ms)
{
    return poll(&(struct pollfd){session->pidfd, .events = POLLIN}, 1, patience_ms) > 0;
}

/* Returns whether the daemon still answers. */
static bool end_session(struct session *session)
{
    struct api *api = &session->plan->api;
    api->cancel_fd = NULL;
    api->patience_s = CLEAN_UP_PATIENCE_S;
    if (session->to_remove)
        cleanup_remove_container(api, session->plan->name, has_ended(session, 0),
                                 &(struct error){0});
    session->to_remove = false;
    return api->status != 0;
}

/* Whatever became of the daemon, the init ends now that its socket is closed. */
static void finish(struct container *container)
{
    struct session *session = container->context;
    if (!has_ended(session, EXIT_PATIENCE_MS) &&
        syscall(SYS_pidfd_send_signal, session->pidfd, SIGKILL, NULL, 0) == 0)
        has_ended(session, EXIT_PATIENCE_MS);
    bool answers = end_session(session);
    while (!has_ended(session, -1))
        ;
    if (answers && container->report.news == 0 && !session->plan->api.podman)
        container->ran_out_of_memory |= was_out_of_memory(session);
}

static void session_close(struct session *session)
{
    if (end_session(session) && session->plan->has_volumes)
        cleanup_remove_volumes(&session->plan->api, session->plan->name, &(struct error){0});
    fd_close(&session->pidfd);
    fd_close(&session->complaints);
    cgroup_free(session->cgroup);
}

static int inspect(const struct session *session, json_t **made, struct error *err)
{
    return api_call(&session->plan->api, "GET", NULL, made, err, "/containers/%s/json",
                    session->plan->name);
}

static int create(struct session *session, struct error *err)
{
    struct docker_plan *plan = session->plan;
    json_auto_t *order = NULL;
    json_auto_t *made = NULL;
    if (create_request_write(plan, session->job, &order, err) < 0)
        return -1;
    session->to_remove = true;
    session->created = time(NULL);
    if (api_call(&plan->api, "POST", json_incref(order), NULL, err, "/containers/create?name=%s",
                 plan->name) < 0)
        return strstr(err->message, "does not exist")
                   ? error_advise(err, "keep the store where the daemon sees it at the same path")
                   : -1;
    if (inspect(session, &made, err) < 0)
        return -1;
    snprintf(session->id, sizeof session->id, "%s", api_text(made, "Id"));
    return create_request_check(order, made, err);
}

/* Returns the init's socket. `pid` is the container's first process, as the daemon numbers it. */
static int await_init(const struct session *session, int listener, pid_t *pid, struct error *err)
{
    for (uint64_t end = clock_ms() + START_PATIENCE_MS; clock_ms() < end;) {
        if (io_is_ready(session->job->cancel_fd))
            break;
        poll(&(struct pollfd){listener, .events = POLLIN}, 1, LOOK_MS);
        OWNED_FD control = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        json_auto_t *made = NULL;
        if (inspect(session, &made, err) < 0 && session->plan->api.status != 404)
            return -1;
        *pid = (pid_t)json_integer_value(json_object_get(json_object_get(made, "State"), "Pid"));
        if (*pid <= 0)
            break;
        if (control >= 0)
            return fd_take(&control);
    }
    return error_set(
        err, ERROR_REFUSED, "the container's init did not call back; %s",
        session->plan->guest
            ? GUEST_CURE ", and enough --memory"
            : "the runtime must let it reach a unix socket of the host, and " POINT_CURE);
}

/* The daemon's word is not enough, so the limits are read from the kernel. */
static int check_running(struct session *session, pid_t pid, struct error *err)
{
    struct docker_plan *plan = session->plan;
    struct limits limits = create_request_cgroup_limits(plan, session->job);
    session->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (cgroup_observe(pid, session->id, &session->cgroup, err) < 0 || session->pidfd < 0)
        return error_set(err, ERROR_REFUSED,
                         "the container's processes and cgroups cannot be seen from here; run "
                         "Outseal on the daemon's own host, outside any container");
    if (limits.of[LIMIT_PIDS] < CREATE_REQUEST_LEAST_PIDS &&
        api_call(&plan->api, "POST",
                 json_pack("{sI}", "PidsLimit", (json_int_t)limits.of[LIMIT_PIDS]), NULL, err,
                 "/containers/%s/update", plan->name) < 0)
        return error_set(err, ERROR_REFUSED,
                         "this daemon cannot lower a running container's limit on processes; give "
                         "--pids %d or more",
                         CREATE_REQUEST_LEAST_PIDS);
    enum limit lacking = cgroup_find_lacking(session->cgroup, &limits);
    if (lacking < LIMIT_COUNT)
        return error_set(err, ERROR_REFUSED,
                         "the Docker daemon dropped --%s: the container's cgroup does not have it; "
                         "see what 'docker info' warns of, or use the default engine",
                         limit_rules[lacking].flag);
    cgroup_limit_network_buffers(session->cgroup, &limits);
    /* The daemon found them by path. */
    BUFFER_EACH (const struct job_mount, mount, &session->job->mounts) {
        struct stat status;
        if (stat(mount->source, &status) < 0 || !mounts_is_same(mount, &status))
            return error_set(err, ERROR_CONFLICT, "%s was replaced meanwhile; try again",
                             mount->source);
    }
    return 0;
}

static int hand_over(const struct session *session, int control, const struct pipes *pipes,
                     struct error *err)
{
    /* Without a user namespace, RLIMIT_NPROC would count all of the user's processes. */
    struct init_spec spec = {0};
    if (session->plan->guest)
        spec = (struct init_spec){.pids = session->job->limits.of[LIMIT_PIDS],
                                  .guest_user = create_request_user(),
                                  .guest_group = create_request_group()};
    OWNED_FD held = spec_hold(session->job, spec);
    int gifts[INIT_GIFTS] = {session->complaints, held, pipes->inner[0], pipes->inner[1],
                             pipes->inner[2]};
    /* In gVisor, only their mode keeps the command from opening these through /proc/1/fd. */
    if (fchmod(held, 0) < 0 || fchmod(session->complaints, 0) < 0 ||
        !init_send(control, "", 1, gifts, INIT_GIFTS))
        return error_errno(err, errno, "cannot reach the container's init");
    return 0;
}

static int advise_on_start(const struct docker_plan *plan, struct error *err)
{
    if (plan->guest && strstr(err->message, INIT_CONTROL_PATH))
        return error_advise(err, GUEST_CURE);
    if (plan->guest && strstr(err->message, "status 137"))
        return error_advise(err, "gVisor itself needs some of --memory; raise that");
    return strstr(err->message, "mount") ? error_advise(err, POINT_CURE) : -1;
}

static int start(struct session *session, const struct pipes *pipes, struct container *container,
                 struct error *err)
{
    OWNED_FD dir = dir_open(AT_FDCWD, session->job->folder);
    OWNED_FD own = dir_ensure(dir, CREATE_REQUEST_FOLDER, 0755);
    OWNED_FD listener = unix_listener_open(dir, CREATE_REQUEST_CONTROL, SOCK_SEQPACKET);
    session->complaints = io_memory_file("", 0);
    if (own < 0 || listener < 0 || session->complaints < 0)
        return error_errno(err, errno, "cannot prepare the container");
    struct statvfs disk;
    if (session->plan->guest && fstatvfs(dir, &disk) == 0 && disk.f_flag & ST_NOEXEC)
        return error_set(
            err, ERROR_REFUSED,
            "gVisor cannot run the init from a file system that is noexec; move the store");
    if (create(session, err) < 0)
        return -1;
    if (api_call(&session->plan->api, "POST", NULL, NULL, err, "/containers/%s/start",
                 session->plan->name) < 0)
        return advise_on_start(session->plan, err);

    pid_t pid = 0;
    OWNED_FD control = await_init(session, listener, &pid, err);
    fd_close(&listener); /* before there is a command that could call too */
    if (control < 0 || check_running(session, pid, err) < 0 ||
        hand_over(session, control, pipes, err) < 0)
        return -1;
    container_adopt(container, fd_take(&control), session->cgroup, finish, session);
    return 0;
}

int docker_container_run(const struct job *job, const struct plan *plan, struct outcome *outcome,
                         struct error *err)
{
    OWNED(pipes_close) struct pipes pipes;
    if (pipes_open(&pipes, job, err) < 0)
        return -1;
    OWNED(volume_close) struct volume volume;
    if (volume_open(&volume, job, err) < 0 || (job->meanwhile && job->meanwhile(err) < 0))
        return -1;
    OWNED(session_close)
    struct session session = {plan->docker, job, .pidfd = -1, .complaints = -1};
    struct container container;
    plan->docker->api.cancel_fd = &job->cancel_fd;
    if (start(&session, &pipes, &container, err) < 0) {
        outcome->status = JOB_CANCELLED;
        return io_is_ready(job->cancel_fd) ? 0 : error_wrap(err, "cannot start a container");
    }
    if (watchdog_run(job, &container, &pipes, &volume, outcome, err) == 0)
        return 0;

    char said[512] = "";
    if (pread(session.complaints, said, sizeof said - 1, 0) <= 0)
        return -1;
    said[strcspn(said, "\n")] = '\0';
    return outcome->started ? error_wrap(err, "%s", said)
                            : error_set(err, ERROR_REFUSED, "cannot start a container: %s", said);
}
