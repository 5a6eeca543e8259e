/* Takes stock of a lineage's content: reads each stored byte, and holds each artifact against the
 * change of state that it stands for.
 *
 * Entries come oldest first, so only what differs from the parent's state is looked at, and damage
 * is laid at the entry that wrote the file. A file is read once by itself, and once for each
 * distinct artifact that holds it. */
#pragma once

#include "broker/verify/verify.h"

/* Set the first two, and zero the rest. */
struct stock {
    const struct source *source;
    struct verification *result;

    /* These are apart because a file may hold the very bytes of a tree node, or of a tar. */
    struct digest_set objects;
    struct buffer sizes; /* of each of those */
    struct digest_set folders;
    struct digest_set artifacts; /* each paired with its listing */
    struct digest_set changes;
    struct digest_set omitted;
    bool entry_omits; /* the last that was checked lacks something, by agreement */
};

void stock_free(struct stock *stock);

int stock_check(struct stock *stock, const struct entry *entry, struct error *err);
/* Fails unless every file of the entry's state is there, whatever a bundle may have omitted. */
int stock_check_whole(struct stock *stock, const struct entry *entry, struct error *err);
