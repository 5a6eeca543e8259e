/* Channels: named, append-only chains of entries. */
#pragma once

#include "broker/broker.h"

int channel_check_name(const char *name, struct error *err);
/* Returns 1, or 0 if the channel has no head. What the entry signs decides, not the index. */
int channel_head(const struct broker *broker, const char *name, struct entry *head,
                 struct error *err);

enum channel_rule {
    CHANNEL_ANY,
    CHANNEL_MUST_BE_NEW,
    CHANNEL_MUST_EXIST,
};

/* Where a new entry is to go. */
struct placement {
    const char *channel; /* or NULL */
    enum channel_rule rule;
    const struct entry *from;   /* its parent; NULL for the channel's head */
    const struct entry *expect; /* if set, the head must be this */
};

/* Waits for the channel's turn, then starts a zeroed entry with its links and its parent's state.
 * `turn` gets the channel's lock, for the caller to close after the commit. */
int channel_begin(const struct broker *broker, enum entry_kind kind, const struct placement *place,
                  struct entry *entry, int *turn, struct error *err);

typedef int entry_visitor(void *context, const struct entry *entry, struct error *err);

/* The head of each channel, by name. */
int channel_list(const struct broker *broker, entry_visitor *visit, void *context,
                 struct error *err);
/* Up to `most` entries, newest first, whether or not they advanced. NULL is the whole store. */
int channel_history(const struct broker *broker, const char *name, uint64_t most,
                    entry_visitor *visit, void *context, struct error *err);
