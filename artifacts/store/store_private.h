/* Defines the fields of a store handle, for the modules of artifacts/ that own the store's tables.
 * Other code uses store.h. */
#pragma once

#include "artifacts/crypto/merkle.h"
#include "artifacts/store/compress.h"
#include "artifacts/store/db.h"
#include "artifacts/store/lock_wait.h"
#include "artifacts/store/network_file_system.h"
#include "artifacts/store/store.h"

#define STORE_DATABASE "store.db"
#define STORE_KEY "signing.key"

struct store {
    int dir;
    char *path;
    char origin[33];
    bool ours;
    bool is_new;
    bool is_outdated; /* The store has an older format, and can only be read. */
    struct host_claim claim;
    struct db *db;
    struct signing_key *key;
    struct object_source source; /* if it is set, objects are looked for there first */
    bool source_only;            /* the handle has no folder and no database */

    struct {
        struct digest bytes;
        struct merkle_peaks peaks;
    } checked_end; /* caches the end of the log that this handle last checked */

    /* These fields track the content that waits for the next staging transaction. */
    struct buffer staged;
    struct digest_set staged_digests;
    uint64_t unflushed;              /* bytes put, whether or not they were new */
    uint64_t content_writes;         /* grows whenever content may have reached the database */
    struct bulk_writer *bulk_writer; /* while there is one, nothing is staged here */

    struct compressor compressor;
    ZSTD_DCtx *decompressor;
    struct buffer spare;

    void (*progress)(void *context, size_t bytes);
    void *progress_context;
    struct buffer *opened_digests;
    struct store_guard guard;
    struct store_interrupt interrupt;
    /* This points to `own_timeout`, or to the timeout of the first handle if store_open_sibling
     * made this one. */
    struct lock_timeout *lock_timeout;
    struct lock_timeout own_timeout;
};

/* Opens another handle on the same store, for use by another thread. The new handle has no key,
 * guard or progress function, and must be closed before the first handle is. */
int store_open_sibling(const struct store *store, struct store **sibling, struct error *err);

/* Writes a new key beside the present key. The new key takes over once it has signed the log's last
 * entry. */
int store_stage_key(struct store *store, struct signing_key **key, struct error *err);
void store_unstage_key(struct store *store, const struct signing_key *key);

/* Starts writing the write-ahead log to the disk, so that the next sync has less to wait for. */
void store_begin_sync(const struct store *store);
void store_report_progress(const struct store *store, size_t bytes);
