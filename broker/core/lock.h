/* Provides the locks between the processes that share a store. They let one writer at a time add to
 * a channel (a named series of steps), mark a run as alive or an image as in use, and keep garbage
 * collection from overlapping with itself or with writers.
 *
 * A lock is held through a descriptor, and is released when the descriptor is closed or the process
 * dies. That is how a dead process is told from a slow one. All locks are on the store's file
 * `locks`, which is outside cache/ because deleting the cache must do no harm. */
#pragma once

#include "broker/core/broker.h"

/* Each of these functions returns the descriptor of the lock, or -1. */

/* Waits until nobody else is adding to the channel, or until the optional `cancel_fd` is
 * readable. */
int lock_channel(const struct broker *broker, const char *channel, const int *cancel_fd,
                 struct error *err);
/* Marks a run, or a file of holds, as live. Fails at once with ERROR_CONFLICT if the lock is
 * taken. */
int lock_run(const struct broker *broker, const char *id, struct error *err);
/* Marks an unpacked image as in use. With `alone` the lock is exclusive, and the call fails at once
 * with ERROR_CONFLICT if the image is in use. */
int lock_image(const struct broker *broker, const char *tree, bool alone, struct error *err);
/* Waits until nobody else is unpacking the image. */
int lock_unpacking(const struct broker *broker, const char *tree, struct error *err);

/* Takes the upkeep lock, which lets only one prune or gc run at a time. */
int lock_upkeep(const struct broker *broker, struct error *err);
/* Takes the upkeep lock, but waits only as long as artifacts/store/lock_wait.h allows. */
int lock_upkeep_within_timeout(const struct broker *broker, struct error *err);
/* Takes the deletion lock. It stops every writer at its next hold, so keep it only inside
 * DELAY_STOPS (base/os/defer_suspend.h). */
int lock_deletion(const struct broker *broker, struct error *err);

/* Returns whether a process has the run's lock. It takes no lock itself. */
bool lock_run_is_held(const struct broker *broker, const char *id);

/* The remaining functions take any descriptor that a function above returned. */

bool lock_upkeep_is_idle(int lock);
/* Waits until nobody has the deletion lock, for as long as artifacts/store/lock_wait.h allows. */
int lock_await_deletion(const struct broker *broker, int lock, struct error *err);
/* Fails if the lock's file has been deleted or replaced, so that other processes cannot see it. */
int lock_check(const struct broker *broker, int lock, struct error *err);
/* Makes the same check of any open file, which should be at `path` in the store's folder. */
int lock_check_file(const struct broker *broker, int file, const char *path, struct error *err);
