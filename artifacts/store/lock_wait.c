#include "artifacts/store/lock_wait.h"

#include <sys/file.h>

#include "artifacts/store/store_private.h"
#include "base/clock.h"
#include "base/env_var.h"
#include "base/os/defer_suspend.h"
#include "base/units.h"

#define TIMEOUT_VARIABLE "OUTSEAL_LOCK_TIMEOUT"

enum {
    DEFAULT_TIMEOUT_MS = 60000,
    SHORT_TIMEOUT_MS = 250,
    /* SQLite's own busy handler backs off to 100 ms, which would starve a small commit that
     * competes with a large one. */
    RETRY_MS = 1,
};

int lock_timeout_init(struct lock_timeout *timeout, struct error *err)
{
    const char *text = env_var_get(TIMEOUT_VARIABLE);
    timeout->ms = DEFAULT_TIMEOUT_MS;
    if (text && units_parse_time(text, &timeout->ms, err) < 0)
        return error_wrap(err, TIMEOUT_VARIABLE);
    return 0;
}

static bool find_holder(const struct lock_wait *wait, struct lock_holder *holder)
{
    /* SQLite's locks come first, since the holder of the write lock may be waiting for one of
     * them. */
    static const struct lock_query database_locks[] = {
        {.name = STORE_DATABASE "-shm"}, {.name = STORE_DATABASE}, {.name = "."}};
    if (wait->lock)
        return lock_holder_find(wait->store->dir, wait->lock, holder);
    for (size_t i = 0; i < COUNT_OF(database_locks); i++)
        if (lock_holder_find(wait->store->dir, &database_locks[i], holder))
            return true;
    return false;
}

static void record_timeout(const struct lock_wait *wait, uint64_t limit_ms, struct error *err)
{
    struct lock_holder holder;
    if (find_holder(wait, &holder))
        error_record(err, ERROR_SYSTEM,
                     "process %d (%s)%s has kept the store locked past the limit of %s; %s",
                     holder.pid, holder.command, holder.stopped ? ", which is stopped," : "",
                     units_time(limit_ms).text,
                     holder.stopped ? "resume or end that process" : "wait for it, or end it");
    else
        error_record(err, ERROR_SYSTEM,
                     "a process of another user or container has kept the store locked past the "
                     "limit of %s; wait for it, or end it",
                     units_time(limit_ms).text);
    err->code = EBUSY;
}

int lock_wait_pause(struct lock_wait *wait, struct error *err)
{
    struct lock_timeout *timeout = wait->store->lock_timeout;
    uint64_t now = clock_ms();
    wait->start_ms = wait->start_ms ?: now;
    uint64_t waited = now - wait->start_ms;
    uint64_t limit =
        timeout->cap_ms && timeout->cap_ms < timeout->ms ? timeout->cap_ms : timeout->ms;
    bool is_repeat = now < timeout->short_until_ms;
    if (waited >= limit || (is_repeat && waited >= SHORT_TIMEOUT_MS)) {
        record_timeout(wait, limit, err);
    } else if (waited < SHORT_TIMEOUT_MS || store_check_interrupt(wait->store, err) == 0) {
        /* An interrupted operation still has to record its end, so the interrupt is ignored during
         * a short wait. */
        clock_sleep_ms(RETRY_MS);
        return 0;
    }
    if (!is_repeat)
        timeout->short_until_ms = clock_ms() + DEFAULT_TIMEOUT_MS;
    return -1;
}

void lock_wait_reset(struct store *store)
{
    store->lock_timeout->short_until_ms = 0;
}

void lock_wait_cap(struct store *store, uint64_t ms)
{
    store->lock_timeout->cap_ms = ms;
    lock_wait_reset(store);
}

int write_lock_take(struct write_lock *lock, struct lock_wait *wait, struct error *err)
{
    do {
        lock->mask = stop_delay_begin();
        if (flock(wait->store->dir, LOCK_EX | LOCK_NB) == 0) {
            lock->store = wait->store;
            return 0;
        }
        int cause = errno;
        stop_delay_end(&lock->mask);
        if (cause != EWOULDBLOCK)
            return error_errno(err, cause, "cannot lock the store");
    } while (lock_wait_pause(wait, err) == 0);
    return -1;
}

void write_lock_release(struct write_lock *lock)
{
    if (!lock->store)
        return;
    flock(TAKE(lock->store)->dir, LOCK_UN);
    stop_delay_end(&lock->mask);
}
