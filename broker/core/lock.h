/* Locks between the processes that share a store. Each is a descriptor: closing it lets go, and so
 * does dying, which is how a dead broker is told from a slow one. All are on the store's file
 * `locks`, which is outside cache/ because deleting that folder must do no harm. */
#pragma once

#include "broker/core/broker.h"

/* Each returns the descriptor, or -1. */

/* Waits for whoever is adding to the channel, or until the optional `cancel_fd` is readable. */
int lock_channel(const struct broker *broker, const char *channel, const int *cancel_fd,
                 struct error *err);
/* Marks a run, or a file of holds, as live. It does not wait, and fails with ERROR_CONFLICT if
 * another holds it. */
int lock_run(const struct broker *broker, const char *id, struct error *err);
/* Marks an unpacked image as in use. To have it `alone` does not wait, and fails like the above. */
int lock_image(const struct broker *broker, const char *tree, bool alone, struct error *err);
/* Waits for whoever is unpacking it. */
int lock_unpacking(const struct broker *broker, const char *tree, struct error *err);

/* Waits for any other prune or gc. */
int lock_upkeep(const struct broker *broker, struct error *err);
/* The same, but the wait is bounded, as artifacts/store/lock_wait.h describes. */
int lock_upkeep_within_timeout(const struct broker *broker, struct error *err);
/* Stops every writer at its next hold, so hold it only inside DELAY_STOPS (base/os/stop_delay.h).
 */
int lock_gate(const struct broker *broker, struct error *err);

/* The rest take a descriptor from above. */

bool lock_upkeep_is_idle(int lock);
/* Returns once no one has the gate. The wait is bounded, as artifacts/store/lock_wait.h describes.
 */
int lock_pass_gate(const struct broker *broker, int lock, struct error *err);
/* Fails if the lock's file has been deleted or replaced, so that other processes cannot see it. */
int lock_check(const struct broker *broker, int lock, struct error *err);
/* Makes the same check of any open file, which should be at `path` in the store's folder. */
int lock_check_file(const struct broker *broker, int file, const char *path, struct error *err);
