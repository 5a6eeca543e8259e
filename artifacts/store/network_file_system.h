/* Keeps a store on a network file system to one host.
 *
 * SQLite's write-ahead log is indexed in shared memory, which two hosts do not share, so a second
 * host would corrupt the database. One host alone is safe. The first host to open such a store
 * writes its identity into the store's file `host`, and every other host is then refused. That
 * includes the file server, which sees a local disk. Deleting the file hands the store over.
 *
 * A store that cannot be written is not claimed, since a reader cannot corrupt it. */
#pragma once

#include "base/error.h"

#define HOST_CLAIM_FILE "host"

/* The text of this host's claim, which is empty for a store that needs none. Its lines are the
 * host's name, a digest of its machine id, and the id of the present boot. */
struct host_claim {
    char text[256];
};

/* Fills `claim`. Returns 1 if host_claim_take must be called, or 0 if the store may be used. */
int host_claim_is_needed(int store, struct host_claim *claim, struct error *err);
/* Fills `claim`, and writes the file if necessary. Fails if another host has claimed the store. The
 * caller holds the store's write lock, and has not opened the database. */
int host_claim_take(int store, struct host_claim *claim, struct error *err);
/* Fails if the claim has been deleted or replaced since it was taken. */
int host_claim_check(int store, const struct host_claim *claim, struct error *err);
