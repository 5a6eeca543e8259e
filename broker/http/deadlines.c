#include "broker/http/deadlines.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "broker/http/server_private.h"

#define PROTECTED UINT64_MAX

struct deadline {
    LIST_ENTRY(deadline) link;
    struct deadlines *deadlines;
    int socket;
    uint64_t idle_timeout_ms;
    uint64_t due_ms;
    uint64_t paused_at;               /* This is 0 unless the deadline is paused. */
    uint64_t unprotected_since;       /* This is a time, or PROTECTED. */
    const struct account *account;    /* This may be NULL. */
    struct store_interrupt interrupt; /* See deadline_notify. */
    int cancel_fd;
    bool hung_up;
};

size_t deadlines_count(struct deadlines *deadlines)
{
    MUTEX_GUARD(&deadlines->mutex);
    return deadlines->count;
}

static void hang_up(struct deadline *deadline)
{
    deadline->deadlines->count -= !deadline->hung_up;
    deadline->hung_up = true;
    shutdown(deadline->socket, SHUT_RDWR);
}

void deadlines_sweep(struct deadlines *deadlines)
{
    struct error ignored;
    MUTEX_GUARD(&deadlines->mutex);
    uint64_t now = clock_ms();
    for (struct deadline *each = LIST_FIRST(&deadlines->all); each; each = LIST_NEXT(each, link)) {
        if (each->interrupt.check && each->interrupt.check(each->interrupt.context, &ignored) < 0)
            eventfd_write(each->cancel_fd, 1);
        if (!each->hung_up && !each->paused_at &&
            (now > each->due_ms || account_is_revoked(each->account)))
            hang_up(each);
    }
}

struct deadline *deadlines_add(struct deadlines *deadlines, int socket, uint64_t idle_timeout_ms,
                               size_t limit)
{
    struct deadline *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = (struct deadline){
        .deadlines = deadlines,
        .socket = socket,
        .idle_timeout_ms = idle_timeout_ms,
        .due_ms = clock_ms() + idle_timeout_ms,
        .unprotected_since = clock_ms(),
    };
    MUTEX_GUARD(&deadlines->mutex);
    LIST_INSERT_HEAD(&deadlines->all, fresh, link);
    if (++deadlines->count <= limit)
        return fresh;
    struct deadline *oldest = fresh;
    for (struct deadline *each = fresh; each; each = LIST_NEXT(each, link))
        if (!each->hung_up && each->unprotected_since <= oldest->unprotected_since)
            oldest = each;
    hang_up(oldest);
    return fresh;
}

void deadline_remove(struct deadline *deadline)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->deadlines->count -= !deadline->hung_up;
    LIST_REMOVE(deadline, link);
    free(deadline);
}

void deadline_protect(struct deadline *deadline, const struct account *account)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->unprotected_since = PROTECTED;
    deadline->account = account;
}

void deadline_notify(struct deadline *deadline, struct store_interrupt interrupt, int cancel_fd)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->interrupt = interrupt;
    deadline->cancel_fd = cancel_fd;
}

void deadline_end_request(struct deadline *deadline)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->unprotected_since = clock_ms();
    deadline->account = NULL;
    deadline->interrupt = (struct store_interrupt){0};
}

void deadline_restart(struct deadline *deadline)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->due_ms = clock_ms() + deadline->idle_timeout_ms;
    deadline->paused_at = 0;
}

void deadline_credit(struct deadline *deadline, uint64_t bytes)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    uint64_t limit = clock_ms() + deadline->idle_timeout_ms;
    uint64_t extended = deadline->due_ms + bytes * 1000 / SERVER_MIN_RATE;
    deadline->due_ms = extended < limit ? extended : limit;
}

void deadline_pause(struct deadline *deadline)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->paused_at = clock_ms();
}

void deadline_resume(struct deadline *deadline)
{
    MUTEX_GUARD(&deadline->deadlines->mutex);
    deadline->due_ms += clock_ms() - deadline->paused_at;
    deadline->paused_at = 0;
}
