/* Provides first-come, first-served locks on names for the threads of one server. A name is that of
 * a channel (a series of steps that must be added one at a time), or the id of one step.
 *
 * The locks of broker/core/lock.h exclude other processes as well, but a thread must poll them if
 * it wants to be able to give up. With a name lock in front, one thread polls and the rest
 * sleep. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "artifacts/store/store.h"

/* A zeroed lock is not held. A lock must not be moved while it is held. */
struct name_lock {
    TAILQ_ENTRY(name_lock) link;
    struct name_locks *all;
    const char *name;
    pthread_cond_t changed;
    bool granted;
};

struct name_locks {
    pthread_mutex_t mutex;
    TAILQ_HEAD(, name_lock) queue;
};

#define OWNED_NAME_LOCK OWNED(name_lock_release) struct name_lock

void name_locks_init(struct name_locks *all);
/* Waits for every thread that asked for `name` earlier, or until the interrupt fails. The name is
 * not copied. name_lock_release must follow, whatever the result. */
int name_lock_take(struct name_lock *lock, struct name_locks *all, const char *name,
                   struct store_interrupt interrupt, struct error *err);
void name_lock_release(struct name_lock *lock);
