/* Finishes the seal of a run whose outbox was kept on disk, as kept_outbox.h describes.
 *
 * The run already has an entry, which says that it failed or was cancelled. A late seal is a second
 * entry with the same request and parent, the outcome that the code had, and the outbox as its
 * state. The second entry's id is derived from the first entry, so a run is never sealed twice. */
#pragma once

#include "broker/core/broker.h"

struct site;

#define LATE_SEAL_FIELD "seals" /* the request's key that links to the first entry */

/* Fills a zeroed entry with the late seal. If the run was sealed before, that earlier seal is
 * returned. The channel moves only if its head has not changed since the run began. The run's
 * secrets are read again from this process's environment. `cluster_site` stores an outbox that a
 * worker sent. `cancel_fd` may be -1. */
int late_seal(const struct broker *broker, const struct site *cluster_site, const char *ref,
              int cancel_fd, struct entry *entry, struct error *err);
