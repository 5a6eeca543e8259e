/* Resolves a name that the user typed to either an entry, which is the signed record of a finished
 * step, or a run or session that has not ended yet. */
#pragma once

#include "broker/core/broker.h"

/* Either fills a zeroed `entry`, or sets `live` to the run's description. With `by_channel`, a
 * channel's name stands for its live run if it has one, and not for its head. */
int live_run_resolve(const struct broker *broker, const char *ref, bool by_channel,
                     struct entry *entry, json_t **live, struct error *err);
/* Finds the channel that a name stands for, which is the name itself unless it is a live session's
 * id. */
int live_run_find_session(const struct broker *broker, const char *name, struct buffer *channel,
                          struct error *err);
