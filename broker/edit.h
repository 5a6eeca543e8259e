/* Entries that change a channel without running anything. Each fills a zeroed entry. */
#pragma once

#include "broker/broker.h"

/* Copies the host's `paths`, a list of strings, into the top of the channel's state. */
int edit_put(const struct broker *broker, const char *channel, const struct buffer *paths,
             struct entry *entry, struct error *err);
/* Starts a new channel at REF's state. */
int edit_fork(const struct broker *broker, const char *ref, const char *channel,
              struct entry *entry, struct error *err);
/* Gives a channel REF's state. Its history stays: this is one more entry on it. */
int edit_reset(const struct broker *broker, const char *channel, const char *ref,
               struct entry *entry, struct error *err);
