#include "broker/session/holder_thread.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/threads.h"
#include "broker/core/idempotency.h"
#include "broker/run/recovery.h"
#include "broker/session/holder.h"

struct holder_thread {
    struct thread thread;
    struct broker broker;
    struct caller caller;
    struct reserved_id reserved_id;
    struct run_request request;
    bool binds_ports;
    int answered_fd; /* turns readable once the session is ready, or has failed to start */
    json_t *_Atomic description;
    struct error failure;
    struct entry_link end; /* Only the id is set, once `is_ending` is. */
    atomic_bool is_ending;
    atomic_bool has_ended;
};

static void on_ready(void *context, json_t *description)
{
    struct holder_thread *thread = context;
    thread->description = json_deep_copy(description);
    eventfd_write(thread->answered_fd, 1);
}

static void on_ending(void *context, const char *end_id)
{
    struct holder_thread *thread = context;
    snprintf(thread->end.id, sizeof thread->end.id, "%s", end_id);
    thread->is_ending = true;
}

static void *hold(void *context)
{
    struct holder_thread *thread = context;
    struct holder_settings settings = {.request = &thread->request,
                                       .binds_ports = thread->binds_ports,
                                       .on_ready = on_ready,
                                       .on_ending = on_ending,
                                       .context = thread};
    /* A failure may leave an intent, and no other process may ever come to record it. */
    if (holder_run(&thread->broker, &settings, &thread->failure) < 0)
        recovery_run(&thread->broker);
    broker_close(&thread->broker);
    thread->has_ended = true;
    eventfd_write(thread->answered_fd, 1);
    return NULL;
}

int holder_thread_start(const struct broker *broker, const struct run_request *request,
                        bool binds_ports, struct holder_thread **out, json_t **description,
                        struct error *err)
{
    struct holder_thread *thread = *out = malloc(sizeof *thread);
    if (!thread)
        return error_memory(err);
    *thread = (struct holder_thread){
        .request = *request, .binds_ports = binds_ports, .answered_fd = eventfd(0, EFD_CLOEXEC)};
    thread->request.cancel_fd = eventfd(0, EFD_CLOEXEC);
    if (thread->answered_fd < 0 || thread->request.cancel_fd < 0)
        return error_errno(err, errno, "cannot prepare the session");
    if (broker->caller) {
        thread->caller = *broker->caller;
        thread->broker.caller = &thread->caller;
    }
    if (broker->reserved_id) {
        thread->reserved_id = *broker->reserved_id;
        thread->broker.reserved_id = &thread->reserved_id;
    }
    if (broker_open(&thread->broker, store_path(broker->store), &(struct keyring){0}, err) < 0)
        return -1;
    int failure = thread_start(&thread->thread, hold, thread);
    if (failure)
        return error_errno(err, failure, "cannot start a thread");

    struct pollfd events[] = {{.fd = thread->answered_fd, .events = POLLIN},
                              {.fd = request->cancel_fd, .events = POLLIN}};
    while (poll(events, COUNT_OF(events), -1) < 0 || !events[0].revents) {
        if (events[1].revents)
            holder_thread_cancel(thread);
        events[1].fd = events[1].revents ? -1 : events[1].fd;
    }
    *description = atomic_exchange(&thread->description, NULL);
    if (*description)
        return 0;
    holder_thread_cancel(thread);
    thread_join(&thread->thread);
    *err = thread->failure;
    return err->message[0] ? -1 : error_memory(err);
}

void holder_thread_cancel(struct holder_thread *thread)
{
    eventfd_write(thread->request.cancel_fd, 1);
}

const char *holder_thread_end_id(const struct holder_thread *thread)
{
    return thread->is_ending ? thread->end.id : NULL;
}

bool holder_thread_has_ended(const struct holder_thread *thread)
{
    return thread->has_ended;
}

void holder_thread_join(struct holder_thread **held)
{
    struct holder_thread *thread = TAKE(*held);
    if (!thread)
        return;
    holder_thread_cancel(thread);
    thread_join(&thread->thread);
    broker_close(&thread->broker);
    fd_close(&thread->answered_fd);
    fd_close(&thread->request.cancel_fd);
    free(thread);
}
