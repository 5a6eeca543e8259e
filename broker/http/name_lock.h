/* Lets the threads of one server take turns at a name, in the order that they came. The name is a
 * channel's or an entry's id.
 *
 * The locks of broker/core/lock.h exclude other processes as well, but a wait for one of those can
 * be given up only if it polls. With this lock in front, one thread polls and the rest sleep. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "artifacts/store/store.h"

/* A zeroed lock is not held. It must not move while it is. */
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
/* Waits for all who asked for `name` earlier, or until the interrupt fails. The name is borrowed.
 * name_lock_release follows, whatever the result. */
int name_lock_take(struct name_lock *lock, struct name_locks *all, const char *name,
                   struct store_interrupt interrupt, struct error *err);
void name_lock_release(struct name_lock *lock);
