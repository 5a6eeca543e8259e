/* The inside of a store, for the modules of this folder that own its tables. */
#pragma once

#include <zstd.h>

#include "artifacts/db.h"
#include "artifacts/store.h"

#define STORE_DATABASE "store.db"
#define STORE_KEY "signing.key"

struct store {
    int dir;
    char *path;
    char origin[33];
    bool ours;
    struct db *db;
    struct signing_key *key;
    struct pack *pack; /* if it is set, content comes from there, and there is nothing else */

    /* Content that waits for the next staging transaction. */
    struct buffer staged;
    struct digest_set staged_digests;

    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buffer spare;

    void (*tick)(void *context, size_t bytes);
    void *tick_context;
    struct buffer *tap;
    struct store_guard guard;
};

/* Writes a new key beside the present one. It takes over once it has signed the
 * log's last entry. */
int store_stage_key(struct store *store, struct signing_key **key, struct error *err);
void store_unstage_key(struct store *store, const struct signing_key *key);

void store_tick(const struct store *store, size_t bytes);
