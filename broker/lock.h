/* Locks between the processes that share a store. Each is a descriptor: closing it lets go, and so
 * does dying, which is how a dead broker is told from a slow one. */
#pragma once

#include "broker/broker.h"

/* Each returns the descriptor, or -1. */

/* Waits for whoever is adding to the channel. */
int lock_channel(const struct broker *broker, const char *channel, struct error *err);
/* Marks a run as live. It does not wait, and fails with ERROR_CONFLICT if another holds it. */
int lock_run(const struct broker *broker, const char *id, struct error *err);
/* Shared by all who stage content, until their entry is committed. Staged content looks unused, so
 * nothing may be deleted from the store without holding byte 0 of cache/locks exclusively. */
int lock_lease(const struct broker *broker, struct error *err);
