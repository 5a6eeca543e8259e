/* Lists the runs in the store's log that were given more access than the default. Each such
 * permission is called a grant, and may be for a host on the network, a folder of this machine or a
 * secret. grants.h describes them all. */
#pragma once

#include "broker/channel/channel_history.h"

/* Visits each run with grants that ended at or after `since`, newest first. `what` is a channel, a
 * REF, or NULL for the whole store. For an import, the imported runs are visited, if their keys are
 * still trusted. */
int grant_history_visit(const struct broker *broker, const char *what,
                        const struct timestamp *since, struct log_range *span, entry_visitor *visit,
                        void *context, struct error *err);
