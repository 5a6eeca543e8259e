/* Takes a store's write lock, and bounds the wait for that lock and for any other that every writer
 * of the store needs.
 *
 * Such locks are held only briefly, so a long wait means that the holder is stopped or stuck. The
 * wait ends after a minute, or after $OUTSEAL_LOCK_TIMEOUT, with an error that has the code EBUSY
 * and names the holder. The wait also ends if the operation is cancelled through the callback that
 * was given to store_set_interrupt. After a timeout or a cancellation, the later waits of the same
 * operation are short, so that its cleanup does not wait for the whole timeout again. */
#pragma once

#include <signal.h>

#include "artifacts/store/store.h"
#include "base/os/lock_holder.h"

/* Each store handle has one timeout, which it shares with the handles of its helper threads. */
struct lock_timeout {
    uint64_t ms;
    uint64_t cap_ms; /* see lock_wait_cap */
    _Atomic uint64_t short_until_ms;
};

int lock_timeout_init(struct lock_timeout *timeout, struct error *err);

/* Tracks one wait for a lock. Set `store`, and zero the fields that are not needed. */
struct lock_wait {
    const struct store *store;
    const struct lock_query *lock; /* in the store's folder, or NULL for the database's locks */
    uint64_t start_ms;
};

/* Call this after each failed attempt. It sleeps briefly, or fails if the wait is over. */
int lock_wait_pause(struct lock_wait *wait, struct error *err);
/* Marks the end of an operation, so that the handle's next wait gets the whole timeout. */
void lock_wait_reset(struct store *store);
/* Lowers the handle's timeout to `ms`, until this is called with 0. It also calls
 * lock_wait_reset. */
void lock_wait_cap(struct store *store, uint64_t ms);

/* The store's write lock is a flock on the store's folder, which cannot be deleted or replaced as a
 * lock file can. Ctrl-Z is postponed while the lock is held. A zeroed struct holds no lock. */
struct write_lock {
    const struct store *store;
    sigset_t mask;
};

#define OWNED_WRITE_LOCK OWNED(write_lock_release) struct write_lock
/* A store handle must not take the lock while it already holds the lock. */
int write_lock_take(struct write_lock *lock, struct lock_wait *wait, struct error *err);
void write_lock_release(struct write_lock *lock);
