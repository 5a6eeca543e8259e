/* Which runs had grants. */
#pragma once

#include "broker/channel/channel.h"

/* Visits those that ended at or after `since`, newest first. `what` is a channel, a REF, or NULL
 * for the whole store. An import stands for the entries that it brought, if their keys still count.
 */
int history_visit(const struct broker *broker, const char *what, const struct timestamp *since,
                  struct span *span, entry_visitor *visit, void *context, struct error *err);
