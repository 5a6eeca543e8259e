#include "broker/channel/live_runs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "artifacts/log/run_intent.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/core/cache_folder.h"
#include "broker/core/caller_scope.h"
#include "broker/core/lock.h"

enum {
    CANCEL_POLL_MS = 10,
};

int live_runs_find(const struct broker *broker, const char *id, struct entry *intent,
                   struct error *err)
{
    OWNED_BUFFER residue = {0};
    /* An intent's signature can be checked only with the secret key. */
    int found =
        entry_id_is_valid(id) && store_is_ours(broker->store) && lock_run_is_held(broker, id)
            ? intent_read(broker->store, id, intent, &residue, err)
            : 0;
    if (found > 0 &&
        (session_entry_event(intent) == SESSION_EVENT_END || !caller_sees(broker, intent))) {
        entry_free(intent);
        return 0;
    }
    return found;
}

int live_runs_visit(const struct broker *broker, entry_visitor *visit, void *context,
                    struct error *err)
{
    OWNED_BUFFER ids = {0};
    if (intent_list(broker->store, &ids, err) < 0)
        return -1;
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));) {
        OWNED_ENTRY intent = {0};
        int found = live_runs_find(broker, id, &intent, err);
        if (found < 0 || (found && visit(context, &intent, err) < 0))
            return -1;
    }
    return 0;
}

static struct cache_name fifo_path(const char *id)
{
    return cache_name("cache/" CACHE_CANCEL "/", id);
}

bool live_runs_has_begun(const struct broker *broker, const char *id)
{
    return faccessat(store_dir(broker->store), fifo_path(id).text, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int live_runs_ask_to_cancel(const struct broker *broker, const char *id, struct error *err)
{
    OWNED_ENTRY intent = {0};
    /* The FIFO is opened first, since it outlasts the intent. It is opened for reading too, so that
     * a run that has just ended causes no SIGPIPE. */
    OWNED_FD fifo = entry_id_is_valid(id) ? openat(store_dir(broker->store), fifo_path(id).text,
                                                   O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)
                                          : -1;
    int found = live_runs_find(broker, id, &intent, err);
    if (found > 0 && fifo < 0)
        return error_set(err, ERROR_CONFLICT,
                         "%s is waiting in a server's queue; cancel it through that server", id);
    if (found > 0 && write(fifo, "", 1) < 0 && errno != EAGAIN)
        return error_errno(err, errno, "cannot cancel %s", id);
    return found;
}

int live_runs_cancel(const struct broker *broker, const char *id, struct error *err)
{
    int is_live = live_runs_ask_to_cancel(broker, id, err);
    while (is_live > 0) {
        OWNED_ENTRY intent = {0};
        clock_sleep_ms(CANCEL_POLL_MS);
        is_live = live_runs_find(broker, id, &intent, err);
    }
    return is_live;
}

static int watch(const struct cancel_listener *listener, int fd)
{
    return epoll_ctl(listener->either, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

int cancel_listener_open(struct cancel_listener *listener, int cancel_fd, struct error *err)
{
    *listener =
        (struct cancel_listener){.either = epoll_create1(EPOLL_CLOEXEC), .fifo = -1, .folder = -1};
    if (listener->either < 0 || (cancel_fd >= 0 && watch(listener, cancel_fd) < 0))
        return error_errno(err, errno, "cannot listen for a cancel");
    return 0;
}

int cancel_listener_publish(struct cancel_listener *listener, const struct broker *broker,
                            const char *id, struct error *err)
{
    if ((listener->folder = cache_open(broker, CACHE_CANCEL, err)) < 0)
        return -1;
    snprintf(listener->run.id, sizeof listener->run.id, "%s", id);
    if ((mkfifoat(listener->folder, id, 0600) < 0 && errno != EEXIST) ||
        (listener->fifo =
             openat(listener->folder, id, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
        watch(listener, listener->fifo) < 0)
        return error_errno(err, errno, "cannot make a FIFO in %s/cache", store_path(broker->store));
    return 0;
}

void cancel_listener_close(struct cancel_listener *listener)
{
    if (entry_link_is_set(&listener->run))
        unlinkat(listener->folder, listener->run.id, 0);
    fd_close(&listener->either);
    fd_close(&listener->fifo);
    fd_close(&listener->folder);
}

void cancel_listener_remove(const struct broker *broker, const char *id)
{
    unlinkat(store_dir(broker->store), fifo_path(id).text, 0);
}
