/* Holds entries against the store's log, and against the indexes over it. */
#pragma once

#include "broker/core/log_tree.h"

/* Set `broker` and what is asked about, load the log tree, and zero the rest. */
struct log_check {
    const struct broker *broker;
    char channel[CHANNEL_MAX + 1]; /* or empty */
    bool everything;
    struct log_tree log_tree;
    bool log_is_sound; /* if not, that is said after the lineage has had its turn */
    struct digest_set placed;
    struct digest_set succeeded; /* each channel, paired with each head that it moved on from */
};

#define OWNED_LOG_CHECK OWNED(log_check_free) struct log_check

void log_check_free(struct log_check *log_check);

int log_check_check_place(struct log_check *log_check, const struct entry *entry,
                          struct error *err);
/* For an entry of the log. If everything is asked about, this checks what it lists too. */
int log_check_check_record(struct log_check *log_check, const struct entry *entry,
                           struct error *err);
