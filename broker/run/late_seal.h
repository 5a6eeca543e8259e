/* Implements `outseal seal`, which stores and signs the files of a run after the first attempt to
 * do so failed, for example on a full disk. kept_outbox.h keeps the files until then.
 *
 * The run already has an entry, a signed record, which says that it failed or was cancelled. This
 * "late seal" is a second entry with the same request and parent, the outcome that the code had,
 * and the kept files. The second entry's id is derived from the first entry, so a run is never
 * sealed twice. */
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
