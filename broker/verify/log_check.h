/* Holds entries against the store's log, and against the indexes over it. */
#pragma once

#include "broker/core/log_tree.h"

/* Set `broker` and what is asked about, load the ledger, and zero the rest. */
struct inspection {
    const struct broker *broker;
    char channel[CHANNEL_MAX + 1]; /* or empty */
    bool everything;
    struct ledger ledger;
    bool log_is_sound; /* if not, that is said after the lineage has had its turn */
    struct digest_set placed;
    struct digest_set succeeded; /* each channel, paired with each head that it moved on from */
};

#define OWNED_INSPECTION OWNED(inspection_free) struct inspection

void inspection_free(struct inspection *inspection);

int inspection_check_place(struct inspection *inspection, const struct entry *entry,
                           struct error *err);
/* For an entry of the log. If everything is asked about, this checks what it lists too. */
int inspection_check_record(struct inspection *inspection, const struct entry *entry,
                            struct error *err);
