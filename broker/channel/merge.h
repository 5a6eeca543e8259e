/* Merges the files of one step into a channel, which is a named series of steps, starting from the
 * last step that both came from. The merge is an entry with two parents. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "broker/core/broker.h"

/* Fills a zeroed entry. If the two sides conflict, this fails with ERROR_CONFLICT and changes
 * nothing, and `conflicts`, which must be empty, then lists the paths. */
int merge_into_channel(const struct broker *broker, const char *ref, const char *channel,
                       struct entry *entry, struct skipped *conflicts, struct error *err);
