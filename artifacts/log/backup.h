/* A copy of the database as it was at one moment, made while others go on using it.
 *
 * The copy has no key. Nor has it the runs that were under way: opened beside the original, it
 * would take them for dead, and end them. */
#pragma once

#include "artifacts/store/store.h"

struct backup {
    uint64_t entries; /* in its log */
    uint64_t size;
    struct key_id signer; /* of the last of those, and so the key to restore it with; or empty */
};

/* The file appears whole or not at all, and is durable on return. It replaces nothing but an
 * earlier backup of this store. */
int backup_write(struct store *store, const char *path, struct backup *backup, struct error *err);
