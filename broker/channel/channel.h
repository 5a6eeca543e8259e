/* Channels: named, append-only chains of entries. */
#pragma once

#include "broker/core/broker.h"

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
    const int *cancel_fd;       /* optional: ends the wait for the channel's turn */
};

/* Waits for the channel's turn, then starts a zeroed entry with its links and its parent's state.
 * `turn` gets the channel's lock, for the caller to close after the commit. If it is NULL
 * there is no wait, and the entry must not advance. */
int channel_begin(const struct broker *broker, enum entry_kind kind, const struct placement *place,
                  struct entry *entry, int *turn, struct error *err);

/* Returns 0 to go on, VISIT_STOP to end the listing after this one, or -1. */
typedef int entry_visitor(void *context, const struct entry *entry, struct error *err);

enum {
    VISIT_STOP = 1,
};

/* The head of each channel whose name comes `after`, which may be empty. Returns as the last visit.
 */
int channel_list(const struct broker *broker, const char *after, entry_visitor *visit,
                 void *context, struct error *err);

/* A stretch of the log, going back. */
struct span {
    uint64_t most; /* entries to look at */
    uint64_t
        before; /* 0 for the log's end. Afterwards, where to go on from, or 0 if that was all */
};

/* Entries, newest first, whether or not they advanced. NULL is all that is in view. */
int channel_history(const struct broker *broker, const char *name, struct span *span,
                    entry_visitor *visit, void *context, struct error *err);
