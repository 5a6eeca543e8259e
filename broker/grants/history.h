/* Lists the runs in the log that had grants. */
#pragma once

#include "broker/channel/channel.h"

/* Visits each run with grants that ended at or after `since`, newest first. `what` is a channel, a
 * REF, or NULL for the whole store. For an import, the imported runs are visited, if their keys are
 * still trusted. */
int grant_history_visit(const struct broker *broker, const char *what,
                        const struct timestamp *since, struct log_range *span, entry_visitor *visit,
                        void *context, struct error *err);
