/* Checks the stored content of an entry, the signed record of one step, and of its ancestors,
 * comparing every byte with its digest. It also checks that each entry's artifact, which is the tar
 * of the files that the entry added or changed, matches the difference between the files that the
 * entry started and ended with.
 *
 * Entries are given oldest first, so only what differs from the parent entry's files is read, and
 * damage is blamed on the entry that wrote the file. A file is read once by itself, and once for
 * each distinct artifact that holds it. */
#pragma once

#include "broker/verify/verify.h"

/* Set `source` and `result`, and zero the rest. */
struct content_check {
    const struct lineage_source *source;
    struct verification *result;

    /* These sets record what has been checked. Objects, folders and artifacts have separate sets,
     * because a file may hold the same bytes as a tree node or a tar. */
    struct digest_set objects;
    struct buffer sizes; /* a uint64_t for each of `objects` */
    struct digest_set folders;
    struct digest_set artifacts; /* each paired with the digest of its listing */
    struct digest_set changes;
    struct digest_set absent;
    struct digest_set remains;  /* pruned entries' folders whose remains are undamaged */
    struct digest_set excerpts; /* each paired with the log that it matches */

    /* The remaining fields describe the entry that is being checked. */
    const struct entry *entry;
    struct lineage_step *step;
    const struct entry_content *folder; /* set while an attached folder is being checked */
};

void content_check_free(struct content_check *content_check);

/* Checks one entry's content, and notes in `step` whether any was pruned or omitted. */
int content_check_entry(struct content_check *content_check, const struct entry *entry,
                        struct lineage_step *step, struct error *err);
/* Checks a stored tree, and fails unless every file of it is present, even if its entry was pruned
 * or imported. `name` is the tree's path in messages. */
int content_check_tree(struct content_check *content_check, const char *name,
                       const struct digest *root, struct error *err);
