#include "broker/http/name_lock.h"

#include <string.h>

#include "base/mutex.h"
#include "broker/http/caller_quotas.h"

void name_locks_init(struct name_locks *all)
{
    pthread_mutex_init(&all->mutex, NULL);
    TAILQ_INIT(&all->queue);
}

static void grant_to_first(struct name_locks *all, const char *name)
{
    struct name_lock *first = TAILQ_FIRST(&all->queue);
    while (first && strcmp(first->name, name) != 0)
        first = TAILQ_NEXT(first, link);
    if (!first)
        return;
    first->granted = true;
    pthread_cond_signal(&first->changed);
}

int name_lock_take(struct name_lock *lock, struct name_locks *all, const char *name,
                   struct store_interrupt interrupt, struct error *err)
{
    *lock = (struct name_lock){.all = all, .name = name, .changed = PTHREAD_COND_INITIALIZER};
    MUTEX_GUARD(&all->mutex);
    TAILQ_INSERT_TAIL(&all->queue, lock, link);
    grant_to_first(all, name);
    while (!lock->granted)
        if (wait_unless_interrupted(&lock->changed, &all->mutex, interrupt, err) < 0)
            return -1;
    return 0;
}

void name_lock_release(struct name_lock *lock)
{
    struct name_locks *all = TAKE(lock->all);
    if (!all)
        return;
    MUTEX_GUARD(&all->mutex);
    TAILQ_REMOVE(&all->queue, lock, link);
    pthread_cond_destroy(&lock->changed);
    grant_to_first(all, lock->name);
}
