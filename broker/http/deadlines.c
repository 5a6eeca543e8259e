#include "broker/http/deadlines.h"

#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "broker/http/server_private.h"

#define PROTECTED UINT64_MAX

struct watched {
    LIST_ENTRY(watched) link;
    struct watch *watch;
    int socket;
    uint64_t patience_ms;
    uint64_t deadline;
    uint64_t paused_at;               /* or 0 */
    uint64_t unprotected_since;       /* or PROTECTED */
    const struct account *account;    /* or NULL */
    struct store_interrupt interrupt; /* see watch_notify */
    int cancel_fd;
    bool hung_up;
};

struct watch {
    pthread_mutex_t mutex;
    LIST_HEAD(, watched) all;
    size_t count; /* of those not hung up on */
};

struct watch *watch_new(void)
{
    struct watch *watch = calloc(1, sizeof *watch);
    if (watch)
        pthread_mutex_init(&watch->mutex, NULL);
    return watch;
}

void watch_free(struct watch *watch)
{
    free(watch);
}

size_t watch_count(struct watch *watch)
{
    HOLD(&watch->mutex);
    return watch->count;
}

static void hang_up(struct watched *watched)
{
    watched->watch->count -= !watched->hung_up;
    watched->hung_up = true;
    shutdown(watched->socket, SHUT_RDWR);
}

void watch_sweep(struct watch *watch)
{
    struct error ignored;
    HOLD(&watch->mutex);
    uint64_t now = clock_ms();
    for (struct watched *each = LIST_FIRST(&watch->all); each; each = LIST_NEXT(each, link)) {
        if (each->interrupt.check && each->interrupt.check(each->interrupt.context, &ignored) < 0)
            eventfd_write(each->cancel_fd, 1);
        if (!each->hung_up && !each->paused_at &&
            (now > each->deadline || account_is_revoked(each->account)))
            hang_up(each);
    }
}

struct watched *watch_add(struct watch *watch, int socket, uint64_t patience_ms, size_t most)
{
    struct watched *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = (struct watched){
        .watch = watch,
        .socket = socket,
        .patience_ms = patience_ms,
        .deadline = clock_ms() + patience_ms,
        .unprotected_since = clock_ms(),
    };
    HOLD(&watch->mutex);
    LIST_INSERT_HEAD(&watch->all, fresh, link);
    if (++watch->count <= most)
        return fresh;
    struct watched *oldest = fresh;
    for (struct watched *each = fresh; each; each = LIST_NEXT(each, link))
        if (!each->hung_up && each->unprotected_since <= oldest->unprotected_since)
            oldest = each;
    hang_up(oldest);
    return fresh;
}

void watch_remove(struct watched *watched)
{
    HOLD(&watched->watch->mutex);
    watched->watch->count -= !watched->hung_up;
    LIST_REMOVE(watched, link);
    free(watched);
}

void watch_protect(struct watched *watched, const struct account *account)
{
    HOLD(&watched->watch->mutex);
    watched->unprotected_since = PROTECTED;
    watched->account = account;
}

void watch_notify(struct watched *watched, struct store_interrupt interrupt, int cancel_fd)
{
    HOLD(&watched->watch->mutex);
    watched->interrupt = interrupt;
    watched->cancel_fd = cancel_fd;
}

void watch_end_request(struct watched *watched)
{
    HOLD(&watched->watch->mutex);
    watched->unprotected_since = clock_ms();
    watched->account = NULL;
    watched->interrupt = (struct store_interrupt){0};
}

static void restart_deadline(struct watched *watched)
{
    watched->deadline = clock_ms() + watched->patience_ms;
    watched->paused_at = 0;
}

void watch_await_request(struct watched *watched)
{
    HOLD(&watched->watch->mutex);
    restart_deadline(watched);
}

void watch_await_body(struct watched *watched)
{
    HOLD(&watched->watch->mutex);
    restart_deadline(watched);
}

void watch_credit(struct watched *watched, uint64_t bytes)
{
    HOLD(&watched->watch->mutex);
    uint64_t most = clock_ms() + watched->patience_ms;
    uint64_t bought = watched->deadline + bytes * 1000 / SERVER_LEAST_RATE;
    watched->deadline = bought < most ? bought : most;
}

void watch_pause(struct watched *watched)
{
    HOLD(&watched->watch->mutex);
    watched->paused_at = clock_ms();
}

void watch_resume(struct watched *watched)
{
    HOLD(&watched->watch->mutex);
    watched->deadline += clock_ms() - watched->paused_at;
    watched->paused_at = 0;
}
