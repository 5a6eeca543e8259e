/* Finds the attempts that the HTML report shows beside a lineage. An attempt is an entry of one of
 * the lineage's channels that is not in the lineage, because a reset rolled it back or because it
 * did not advance the channel. The steps that a channel took after the lineage left it are not
 * attempts. Entries that were imported from a bundle have no channel here, and so no attempts. */
#pragma once

#include "broker/verify/lineage.h"

struct attempt {
    struct entry_link link;
    uint64_t log_index;
};

/* A zeroed list is empty. */
struct attempts {
    struct buffer found; /* This is an array of struct attempt, newest first. */
    uint64_t rolled_back;
    uint64_t not_advanced;
    /* This list of strings names each of the lineage's channels that has been dropped or renamed
     * since, and the entry that did so. */
    struct buffer ended;
    /* A channel's history could not be read to its start, and `problem` says why. */
    bool is_incomplete;
    struct error problem;
};

void attempts_free(struct attempts *attempts);
/* Finds only the attempts that the broker's caller may see. */
int attempts_find(const struct broker *broker, const struct lineage *lineage,
                  struct attempts *attempts, struct error *err);
