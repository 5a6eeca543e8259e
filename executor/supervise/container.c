#include "executor/supervise/container.h"

#include <signal.h>

#include "base/mutex.h"
#include "base/os/child.h"
#include "executor/setup/mounts_in_home.h"

int container_open(struct container *container, struct error *err)
{
    pthread_mutex_init(&container->mutex, NULL);
    container->error_fd = container->thawer_pipe = -1;
    container->machine = MACHINE_FILES_CLOSED;
    if (disk_usage_open(&container->quota, &container->spec, err) < 0 ||
        machine_files_make(&container->machine, &container->spec, err) < 0 ||
        mounts_in_home_prepare(&container->spec, &container->made_in_home, err) < 0)
        return -1;
    container->quota_at_start = container->quota;
    container->error_fd = io_memory_file("", 0);
    return container->error_fd < 0 ? error_errno(err, errno, "cannot prepare the container") : 0;
}

void container_attach(struct container *container, int control)
{
    init_client_open(&container->init, &container->spec, control);
    container->running = true;
}

void container_pause(struct container *container)
{
    MUTEX_GUARD(&container->mutex);
    if (!container->running)
        return;
    container->pause_count++;
    if (container->thawer == 0)
        container->thawer = cgroup_has(container->cgroup, CONTROLLER_FREEZER)
                                ? cgroup_start_thawer(container->cgroup, &container->thawer_pipe)
                                : -1;
    if (container->thawer > 0)
        cgroup_freeze(container->cgroup);
    else
        init_client_pause(&container->init);
}

void container_resume(struct container *container)
{
    MUTEX_GUARD(&container->mutex);
    if (container->pause_count == 0 || --container->pause_count > 0)
        return;
    if (container->thawer > 0)
        cgroup_thaw(container->cgroup);
    else
        init_client_resume(&container->init);
}

/* A frozen init cannot end its container, whereas processes that a signal has stopped can simply be
 * killed. */
static void end_thawer(struct container *container)
{
    if (container->thawer <= 0)
        return;
    cgroup_thaw(container->cgroup);
    kill(container->thawer, SIGKILL);
    child_wait(container->thawer, NULL);
    fd_close(&container->thawer_pipe);
    container->thawer = 0;
}

void container_release_thawer(struct container *container)
{
    MUTEX_GUARD(&container->mutex);
    if (container->pause_count == 0)
        end_thawer(container);
}

void container_stop(struct container *container)
{
    MUTEX_GUARD(&container->mutex);
    if (!container->running)
        return;
    container->running = false;
    container->pause_count = 0;
    /* The request to end is sent before the thaw, so that the command hardly runs again. */
    shutdown(container->init.control, SHUT_WR);
    end_thawer(container);
    init_client_close(&container->init);
    container->reap(container);
    mounts_in_home_clean_up(&container->spec, &container->made_in_home);
}

void container_close(struct container *container)
{
    container_stop(container);
    cgroup_free(TAKE(container->cgroup));
    buffer_free(&container->made_in_home);
    disk_usage_close(&container->quota);
    machine_files_close(&container->machine);
    fd_close(&container->error_fd);
    pthread_mutex_destroy(&container->mutex);
}
