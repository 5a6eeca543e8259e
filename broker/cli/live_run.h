/* Resolves a name that the user typed to either an entry, which is the signed record of a finished
 * step, or a run that has not ended yet. */
#pragma once

#include "broker/core/broker.h"

/* Either fills a zeroed `entry`, or sets `live` to the run's description. With `by_channel`, a
 * channel's name stands for its live run if it has one, and not for its head. */
int live_run_resolve(const struct broker *broker, const char *ref, bool by_channel,
                     struct entry *entry, json_t **live, struct error *err);
