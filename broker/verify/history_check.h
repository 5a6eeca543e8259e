/* Judges a verification's requirements against the whole history of a channel, which is a named
 * series of steps. The history includes the steps that a reset rolled back and the runs that did
 * not advance the channel, although the channel's present files do not come from them. The steps
 * that those came from, such as the other parent of a merge, are judged too. */
#pragma once

#include "broker/channel/channel_history.h"
#include "broker/verify/verify.h"

/* Call this once the channel's head has been verified into `result`. It fails if the listing lacks
 * an entry that advanced the channel, or if one of the `required` requirements does not hold. */
int history_check(const struct broker *broker, history_lister *list, const char *channel,
                  unsigned required, struct verification *result, struct error *err);
