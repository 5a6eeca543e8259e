/* Lists the entries of a channel, or of the whole store, from the newest back. An entry is the
 * signed record of one step, and a channel is a named series of steps. A channel's history goes on
 * through a rename, and begins after the last time that its name was dropped. */
#pragma once

#include "broker/channel/channel.h"
#include "broker/channel/log_filter.h"

/* Selects a range of the log, which is read backwards. */
struct log_range {
    uint64_t most; /* At most this many entries are examined, or with a filter, visited. */
    /* The range ends before this position, or at the log's end if this is 0. After a call, this
     * is where the next range should end, or 0 if no entries are left. */
    uint64_t before;
    const struct log_filter *filter; /* or NULL */
    bool includes_dropped;           /* The name's earlier histories are listed too. */
};

/* Visits a channel's entries, whether or not they advanced it. If `name` is NULL, visits every
 * entry that the caller may see. */
int channel_history(const struct broker *broker, const char *name, struct log_range *span,
                    entry_visitor *visit, void *context, struct error *err);
/* This has the form of channel_history, for code that may be listing a server's log. */
typedef int history_lister(const struct broker *broker, const char *name, struct log_range *span,
                           entry_visitor *visit, void *context, struct error *err);
