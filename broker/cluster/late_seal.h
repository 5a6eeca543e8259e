/* Finishes the seal of a run whose outbox was kept. See kept_outbox.h.
 *
 * The run has an entry already, which says that it failed or was cancelled. A late seal is a second
 * entry with the same request and parent, the outcome that the code had, and the outbox as its
 * state. Its id is derived from the first one's, so a run is never sealed twice. */
#pragma once

#include "broker/core/broker.h"

#define LATE_SEAL_FIELD "seals" /* in the request: a link to the first entry */

/* Fills a zeroed entry, which is the earlier one if the run was sealed before. The channel moves
 * only if its head is still the one that the run began from. The run's secrets are read from this
 * process's environment again. `cancel_fd` may be -1. */
int late_seal(const struct broker *broker, const char *ref, int cancel_fd, struct entry *entry,
              struct error *err);
