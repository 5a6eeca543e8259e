/* Finds a channel's head, locks the channel to start its next entry, and lists channels.
 * An entry is the signed record of one step, such as a run. A channel is a named,
 * append-only chain of entries, each of which starts with the files of the one before. Its head is
 * the entry whose files the channel has now. */
#pragma once

#include "broker/core/broker.h"

int channel_check_name(const char *name, struct error *err);
/* Returns 1 and fills `head`, or returns 0 if the channel has no head. The index of heads is
 * checked against what the entry signs. */
int channel_head(const struct broker *broker, const char *name, struct entry *head,
                 struct error *err);
/* Does the same, even if the key that signed the head is no longer trusted. */
int channel_head_record(const struct broker *broker, const char *name, struct entry *head,
                        struct error *err);
/* Reports that there is no such channel, and returns -1. */
int channel_absent(const char *name, struct error *err);

enum channel_rule {
    CHANNEL_ANY,
    CHANNEL_MUST_BE_NEW,
    CHANNEL_MUST_EXIST,
};

/* Says where a new entry is to go. */
struct placement {
    const char *channel; /* NULL puts the entry on no channel. */
    enum channel_rule rule;
    const struct entry *from;   /* This is the parent, or NULL for the channel's head. */
    const struct entry *expect; /* If this is set, the head must be this entry. */
    /* If this is set, the parent's home is treated as omitted even if the store has it. */
    bool omits_home;
    bool in_session; /* The entry belongs to the channel's session, which refuses other runs. */
    const int *cancel_fd; /* If this is set, it can end the wait for the channel's lock. */
};

/* Waits for the channel's lock, and then starts a zeroed entry with its links and its parent's
 * state. A drop has no parent. The entry ends with its parent's home and root unless the caller
 * changes them. `lock` gets the descriptor, which the caller closes after the commit. If `lock` is
 * NULL the channel is not locked here, and the entry may advance the channel only if the caller has
 * locked it. */
int channel_begin(const struct broker *broker, enum entry_kind kind, const struct placement *place,
                  struct entry *entry, int *lock, struct error *err);

/* Makes the present head the parent of a session's entry, since the head moves while a session's
 * command runs. `lock` is as for channel_begin. */
int channel_follow_head(const struct broker *broker, struct entry *entry, int *lock,
                        struct error *err);

/* A visitor returns 0 to go on, VISIT_STOP to end the listing after this entry, or -1. */
typedef int entry_visitor(void *context, const struct entry *entry, struct error *err);

enum {
    VISIT_STOP = 1,
};

/* Visits the head of each channel whose name sorts after `after`, which may be empty. Returns what
 * the last visit returned. */
int channel_list(const struct broker *broker, const char *after, entry_visitor *visit,
                 void *context, struct error *err);
