/* The inside of a store, for the modules of this folder that own its tables. */
#pragma once

#include "artifacts/crypto/merkle.h"
#include "artifacts/store/compress.h"
#include "artifacts/store/db.h"
#include "artifacts/store/host_claim.h"
#include "artifacts/store/lock_wait.h"
#include "artifacts/store/store.h"

#define STORE_DATABASE "store.db"
#define STORE_KEY "signing.key"

struct store {
    int dir;
    char *path;
    char origin[33];
    bool ours;
    bool is_new;
    struct host_claim claim;
    struct db *db;
    struct signing_key *key;
    struct object_source source; /* if it is set, objects are looked for there first */
    bool source_only;            /* the handle has no folder and no database */

    struct {
        struct digest bytes;
        struct merkle_peaks peaks;
    } checked_end; /* of the log */

    /* Content that waits for the next staging transaction. */
    struct buffer staged;
    struct digest_set staged_digests;
    uint64_t unflushed;              /* bytes put, whether or not they were new */
    uint64_t content_writes;         /* grows whenever content may have reached the database */
    struct bulk_writer *bulk_writer; /* while there is one, nothing is staged here */

    struct compressor compressor;
    ZSTD_DCtx *decompressor;
    struct buffer spare;

    void (*tick)(void *context, size_t bytes);
    void *tick_context;
    struct buffer *tap;
    struct store_guard guard;
    struct store_interrupt interrupt;
    struct lock_timeout *lock_timeout; /* `own_timeout`, or for a twin that of the first handle */
    struct lock_timeout own_timeout;
};

/* Another handle on the same rows, for another thread. It has no key, guard or watcher, and
 * must be closed before the first handle is. */
int store_open_twin(const struct store *store, struct store **twin, struct error *err);

/* Writes a new key beside the present one. It takes over once it has signed the
 * log's last entry. */
int store_stage_key(struct store *store, struct signing_key **key, struct error *err);
void store_unstage_key(struct store *store, const struct signing_key *key);

/* Has the disk begin on what was staged, so that the next sync has less to wait for. */
void store_begin_sync(const struct store *store);
void store_tick(const struct store *store, size_t bytes);
