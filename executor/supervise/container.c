#include "executor/supervise/container.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"

/* The init answers in microseconds, unless it is queued behind the command for a CPU. */
enum {
    PAUSE_PATIENCE_MS = 100,
    GUEST_PAUSE_PATIENCE_MS = 2000, /* it has counting to do */
    END_PATIENCE_MS = 250,
};

void container_adopt(struct container *container, int control, const struct cgroup *cgroup,
                     void (*finish)(struct container *), void *context)
{
    *container = (struct container){.control = control,
                                    .cgroup = cgroup,
                                    .finish = finish,
                                    .context = context,
                                    .thawer_pipe = -1};
    for (size_t i = 0; i < INIT_VIEWS; i++)
        container->views[i] = -1;
}

enum init_news container_listen(struct container *container)
{
    struct init_report report = {0};
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof container->views)];
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof report},
                             .msg_iovlen = 1,
                             .msg_control = space,
                             .msg_controllen = container->ready ? 0 : sizeof space};
    ssize_t size = recvmsg(container->control, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* An init that leaves an order unread resets the socket, with its last word still queued. */
    if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return 0;

    const struct cmsghdr *header = size == sizeof report ? CMSG_FIRSTHDR(&message) : NULL;
    if (header) {
        size_t sent = header->cmsg_len - CMSG_LEN(0);
        memcpy(container->views, CMSG_DATA(header),
               sent < sizeof container->views ? sent : sizeof container->views);
    }
    if (size != sizeof report)
        report = (struct init_report){0};
    if (report.news == INIT_READY) {
        container->ready = true;
    } else if (report.news == INIT_PAUSED || report.news == INIT_COUNTED) {
        container->counting &= report.news != INIT_COUNTED;
        /* A count that was asked for before a pause is out of date. */
        if (report.news == INIT_PAUSED || !container->paused)
            container->unnamed = report.unnamed;
    } else {
        container->report = report;
        container->over = true;
    }
    return report.news;
}

static bool is_readable(int fd, int patience_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, patience_ms) > 0;
}

/* Listens until `news` comes, the init is done, or patience runs out. */
static void await(struct container *container, enum init_news news, unsigned patience_ms)
{
    uint64_t end = clock_ms() + patience_ms;
    for (uint64_t now; !container->over && (now = clock_ms()) < end;)
        if (is_readable(container->control, (int)(end - now)) &&
            container_listen(container) == news)
            return;
}

static void order(const struct container *container, char what)
{
    send(container->control, &what, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void container_go(const struct container *container)
{
    order(container, INIT_GO);
}

void container_pause(struct container *container)
{
    container->paused = true;
    if (container->thawer == 0)
        container->thawer = cgroup_has(container->cgroup, CONTROLLER_FREEZER)
                                ? cgroup_start_thawer(container->cgroup, &container->thawer_pipe)
                                : -1;
    if (container->thawer > 0) {
        cgroup_freeze(container->cgroup);
    } else {
        container->unnamed = 0;
        order(container, INIT_PAUSE);
        await(container, INIT_PAUSED,
              container->views[INIT_VIEW_PROC] < 0 ? GUEST_PAUSE_PATIENCE_MS : PAUSE_PATIENCE_MS);
    }
}

uint64_t container_unnamed(struct container *container)
{
    if (!container->paused && !container->counting) {
        container->counting = true;
        order(container, INIT_COUNT);
    }
    return container->unnamed;
}

void container_resume(struct container *container)
{
    if (!container->paused)
        return;
    container->paused = false;
    if (container->thawer > 0)
        cgroup_thaw(container->cgroup);
    else
        order(container, INIT_RESUME);
}

static void end_thawer(struct container *container)
{
    if (container->thawer <= 0)
        return;
    kill(container->thawer, SIGKILL);
    while (waitpid(container->thawer, NULL, 0) < 0 && errno == EINTR)
        ;
    fd_close(&container->thawer_pipe);
}

void container_end(struct container *container)
{
    /* Ask first, because an init that ends the container itself can say what it used. */
    shutdown(container->control, SHUT_WR);
    container_resume(container);
    end_thawer(container);
    await(container, INIT_STOPPED, END_PATIENCE_MS);

    /* The kernel lets a PID 1 finish dying only after everything else in its namespace has. An init
     * that was never ready cannot start the command once the socket is closed. */
    shutdown(container->control, SHUT_RD);
    await(container, INIT_STOPPED, END_PATIENCE_MS);
    int init = container->views[INIT_VIEW_PIDFD];
    if (init >= 0) {
        syscall(SYS_pidfd_send_signal, init, SIGKILL, NULL, 0);
        while (!is_readable(init, -1))
            ;
    }
    fd_close(&container->control);
    container->finish(container);
    for (size_t i = 0; i < INIT_VIEWS; i++)
        fd_close(&container->views[i]);
}
