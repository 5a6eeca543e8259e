/* Accepts the connections to a session's holder and to its published ports, serves each on a thread
 * of its own, and ends the session once it has been idle for too long. */
#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "artifacts/receipt/json_values.h"
#include "base/mutex.h"
#include "base/os/idle_memory.h"
#include "broker/session/holder_private.h"
#include "executor/supervise/amounts.h"

enum {
    MAX_CONNECTIONS = 1024,
    /* Once the session has been unused for this long, its spare memory goes back to the system. */
    TRIM_AFTER_MS = 1000,
    ACCEPT_RETRY_MS = 100,
    /* After the container has ended, a command's caller has this long to ask for its seal. */
    FINISH_TIMEOUT_MS = 10000,
};

struct connection {
    struct holder *holder;
    int socket;
    uint16_t port; /* the published port that was connected to, or 0 for the holder's own socket */
};

int holder_receive(const struct holder *holder, int connection, json_t **message, int *fds,
                   struct error *err)
{
    struct pollfd events[] = {{.fd = connection, .events = POLLIN},
                              {.fd = holder->abort_fd, .events = POLLIN}};
    poll(events, COUNT_OF(events), -1);
    if (!events[0].revents)
        return error_set(err, ERROR_CONFLICT, "the session has ended");
    return session_message_receive(connection, message, fds, err);
}

static int stop(struct holder *holder, int connection, const json_t *message, int *fds,
                struct error *err)
{
    holder_stop(holder, "stop");
    return 0;
}

static int serve_request(struct holder *holder, int connection, int *fds, struct error *err)
{
    static const struct {
        const char *op;
        holder_handler *handle;
    } handlers[] = {{"check", holder_check},
                    {"exec", holder_exec},
                    {"put", holder_put},
                    {"connect", holder_connect},
                    {"stop", stop}};
    json_auto_t *message = NULL;
    if (holder_receive(holder, connection, &message, fds, err) < 0)
        return -1;
    if (strcmp(value_text(message, "session"), holder->start.id) != 0)
        return error_set(err, ERROR_NOT_FOUND, "the session %s has ended",
                         value_text(message, "session"));
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (strcmp(value_text(message, "op"), handlers[i].op) == 0)
            return handlers[i].handle(holder, connection, message, fds, err);
    return error_set(err, ERROR_INVALID, "the session's holder does not know that request");
}

static void end_connection(struct connection *connection)
{
    struct holder *holder = connection->holder;
    close(connection->socket);
    free(connection);
    MUTEX_GUARD(&holder->mutex);
    holder->connection_count--;
    holder->last_used_ms = clock_ms();
    pthread_cond_broadcast(&holder->changed);
}

static void *serve(void *context)
{
    struct connection *connection = context;
    struct error err;
    int fds[SESSION_MESSAGE_FDS] = {-1, -1, -1, -1};
    if (connection->port)
        holder_relay(connection->holder, (struct relay_end){.fd = connection->socket},
                     connection->port, -1, &err);
    else if (serve_request(connection->holder, connection->socket, fds, &err) < 0)
        session_message_send_error(connection->socket, &err);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_close(&fds[i]);
    end_connection(connection);
    return NULL;
}

static bool count_connection(struct holder *holder)
{
    MUTEX_GUARD(&holder->mutex);
    return ++holder->connection_count <= MAX_CONNECTIONS;
}

static void accept_connection(struct holder *holder, int listener, uint16_t port)
{
    OWNED_FD socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED)
        clock_sleep_ms(ACCEPT_RETRY_MS);
    struct connection *connection = socket < 0 ? NULL : malloc(sizeof *connection);
    if (!connection)
        return;
    *connection = (struct connection){.holder = holder, .socket = fd_take(&socket), .port = port};
    struct thread thread = {0};
    if (count_connection(holder) && thread_start(&thread, serve, connection) == 0)
        pthread_detach(thread.id);
    else
        end_connection(connection);
}

/* Returns how long the session has had no command and no connection. */
static uint64_t unused_ms(struct holder *holder)
{
    MUTEX_GUARD(&holder->mutex);
    return holder->connection_count > 0 ? 0 : clock_ms() - holder->last_used_ms;
}

static void trim_memory(struct holder *holder)
{
    MUTEX_GUARD(&holder->store_mutex);
    store_release_memory(holder->broker.store);
    /* A server's other threads are using its program's pages. */
    if (holder->settings->owns_process)
        idle_memory_release();
    else
        malloc_trim(0);
}

static void *listen_until_ended(void *context)
{
    enum {
        OWN_EVENTS = 3
    };
    struct holder *holder = context;
    const struct session_terms *terms = &holder->run.admitted.new_session;
    struct pollfd events[OWN_EVENTS + SESSION_MAX_PORTS] = {
        {.fd = holder->ended_fd, .events = POLLIN},
        {.fd = holder->request.cancel_fd, .events = POLLIN},
        {.fd = holder->listener, .events = POLLIN},
    };
    for (size_t i = 0; i < terms->port_count; i++)
        events[OWN_EVENTS + i] = (struct pollfd){.fd = holder->port_listeners[i], .events = POLLIN};
    for (bool is_trimmed = false; !events[0].revents;) {
        uint64_t unused = unused_ms(holder);
        if (unused >= terms->idle_ms)
            holder_stop(holder, "idle");
        if (unused >= TRIM_AFTER_MS && !is_trimmed)
            trim_memory(holder);
        is_trimmed = unused >= TRIM_AFTER_MS;
        poll(events, OWN_EVENTS + terms->port_count,
             (int)smaller(excess(terms->idle_ms, unused) ?: TRIM_AFTER_MS, TRIM_AFTER_MS));
        if (events[1].revents) {
            holder_stop(holder, "cancel");
            events[1].fd = -1;
        }
        for (size_t i = 2; i < OWN_EVENTS + terms->port_count; i++)
            if (events[i].revents)
                accept_connection(holder, events[i].fd,
                                  i < OWN_EVENTS ? 0 : terms->ports[i - OWN_EVENTS].port);
    }
    return NULL;
}

int holder_listen_start(struct holder *holder, struct error *err)
{
    holder->last_used_ms = clock_ms();
    int failure = thread_start(&holder->listener_thread, listen_until_ended, holder);
    if (failure)
        holder->last_used_ms = 0;
    return failure ? error_errno(err, failure, "cannot start a thread") : 0;
}

void holder_await_end(struct holder *holder)
{
    MUTEX_GUARD(&holder->mutex);
    while (!holder->has_ended)
        pthread_cond_wait(&holder->changed, &holder->mutex);
}

static void announce_end(struct holder *holder)
{
    MUTEX_GUARD(&holder->mutex);
    holder->has_ended = true;
    pthread_cond_broadcast(&holder->changed);
    eventfd_write(holder->ended_fd, 1);
}

/* The listeners are closed before the session's end takes the channel's lock. A put would otherwise
 * wait for an answer while it has that lock. */
void holder_listen_finish(struct holder *holder)
{
    announce_end(holder);
    thread_join(&holder->listener_thread);
    fd_close(&holder->listener);
    for (size_t i = 0; i < SESSION_MAX_PORTS; i++)
        fd_close(&holder->port_listeners[i]);

    struct timespec until = clock_after_ms(FINISH_TIMEOUT_MS);
    MUTEX_GUARD(&holder->mutex);
    while (holder->connection_count > 0 &&
           pthread_cond_clockwait(&holder->changed, &holder->mutex, CLOCK_MONOTONIC, &until) == 0)
        ;
    eventfd_write(holder->abort_fd, 1);
    while (holder->connection_count > 0)
        pthread_cond_wait(&holder->changed, &holder->mutex);
}
