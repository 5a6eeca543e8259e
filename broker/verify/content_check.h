/* Takes content check of a lineage's content: reads each stored byte, and holds each artifact
 * against the change of state that it stands for.
 *
 * Entries come oldest first, so only what differs from the parent's state is looked at, and damage
 * is laid at the entry that wrote the file. A file is read once by itself, and once for each
 * distinct artifact that holds it. */
#pragma once

#include "broker/verify/verify.h"

/* Set the first two, and zero the rest. */
struct content_check {
    const struct source *source;
    struct verification *result;

    /* These are apart because a file may hold the very bytes of a tree node, or of a tar. */
    struct digest_set objects;
    struct buffer sizes; /* of each of those */
    struct digest_set folders;
    struct digest_set artifacts; /* each paired with its listing */
    struct digest_set changes;
    struct digest_set absent;
    struct digest_set remains;  /* folders of pruned entries, with no damage in what is left */
    struct digest_set excerpts; /* each paired with the log that it was found to be of */

    /* The one at hand. */
    const struct entry *entry;
    struct step *step;
    const struct entry_content *folder; /* set while an attached folder is being checked */
};

void content_check_free(struct content_check *content_check);

/* Notes in the step what it lacks. */
int content_check_check(struct content_check *content_check, const struct entry *entry,
                        struct step *step, struct error *err);
/* Fails unless every file of the entry's state is there, whatever was pruned or omitted. */
int content_check_check_whole(struct content_check *content_check, const struct entry *entry,
                              struct error *err);
