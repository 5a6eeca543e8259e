/* Checks that entries, the signed records of steps, are in the store's append-only log at the
 * places that they sign, and that the database's indexes of that log agree with them. */
#pragma once

#include "broker/core/log_merkle.h"

/* Set `broker`, and `channel` or `everything` to have channel heads checked. Load `log_merkle`, and
 * zero the rest. */
struct log_check {
    const struct broker *broker;
    char channel[CHANNEL_MAX + 1]; /* or empty */
    bool everything;
    struct log_merkle log_merkle;
    /* If the log could not be loaded, that failure is reported after the lineage has been
     * checked. */
    bool log_is_sound;
    /* This set holds the entries whose place has been checked. */
    struct digest_set placed;
    /* This set pairs each channel with each head from which it has advanced. */
    struct digest_set succeeded;
};

#define OWNED_LOG_CHECK OWNED(log_check_free) struct log_check

void log_check_free(struct log_check *log_check);

/* Checks that the entry is indexed as it should be, and that it is at its signed place in the
 * log. */
int log_check_entry(struct log_check *log_check, const struct entry *entry, struct error *err);
/* Checks the place of an entry of the store's own log. If `everything` is set, this also checks the
 * entries that an import or a prune lists. */
int log_check_own_entry(struct log_check *log_check, const struct entry *entry, struct error *err);
