/* The inside of a store, for the modules of this folder that own its tables. */
#pragma once

#include <zstd.h>

#include "artifacts/db.h"
#include "artifacts/store.h"

struct store {
    int dir;
    char *path;
    char origin[33];
    bool ours;
    struct db *db;
    struct signing_key *key;

    /* Content that waits for the next staging transaction. */
    struct buffer staged;
    struct digest_set staged_digests;

    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buffer spare;

    void (*tick)(void *context, size_t bytes);
    void *tick_context;
};
