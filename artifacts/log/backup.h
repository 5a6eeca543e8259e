/* Writes a consistent backup of a store's database while other processes go on using the store.
 *
 * The copy does not hold the signing key. It also leaves out the records of runs that are still
 * under way (see run_intent.h). Otherwise, a process that opened the copy on the same host would
 * conclude that the owner of those runs had died, and would end the runs. */
#pragma once

#include "artifacts/store/store.h"

struct backup {
    uint64_t entries; /* the number of entries in the copy's log */
    uint64_t size;
    /* This key signed the last entry, and so is needed for a restore. It is empty for an empty
     * log. */
    struct key_id signer;
};

/* The file appears whole or not at all, and is durable on return. It replaces nothing but an
 * earlier backup of this store. */
int backup_write(struct store *store, const char *path, struct backup *backup, struct error *err);
