/* The rows that hold content: compressed chunks, and the composites that are made of them.
 *
 * Invariants:
 *  - A chunk is handed out only after it matched its digest.
 *  - A stored chunk stands in for new bytes only after a comparison; a damaged one is replaced.
 *  - New rows are gathered in memory and written in short, unsynced transactions, so that hashing
 *    and compressing never hold the write lock. They mean nothing until an entry names them.
 *    Bulk goes through a bulk writer, so a failure to store it may be told by a later put, or the
 * flush.
 */
#pragma once

#include "artifacts/crypto/digest.h"
#include "artifacts/store/store.h"

enum content_table {
    CONTENT_CHUNKS,
    CONTENT_OBJECTS,
    CONTENT_TARS,
    CONTENT_TABLES,
};

struct composite {
    struct digest digest;
    uint64_t size;
    struct digest parts; /* the object that says how to put it together */
};

int content_put_chunk(struct store *store, const void *data, size_t size, struct digest *digest,
                      struct error *err);

/* The same bytes may be stored already in other parts. Those stay, unless `read` finds damage. */
typedef int content_reader(struct store *store, const struct digest *digest, const struct sink *to,
                           struct error *err);
int content_put_composite(struct store *store, enum content_table table,
                          const struct composite *composite, content_reader *read,
                          struct error *err);

/* Both return 1, or 0 if there is no such row. The chunk replaces what `to` held. */
int content_get_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                      struct error *err);
int content_get_composite(struct store *store, enum content_table table,
                          const struct digest *digest, struct composite *composite,
                          struct error *err);

int content_flush(struct store *store, struct error *err);
/* Forgets what was not yet flushed, after the work that staged it has failed. */
void content_discard(struct store *store);

int content_damaged(const struct digest *digest, const char *how, struct error *err);
int content_missing(const struct digest *digest, struct error *err); /* with the code ENOENT */
bool content_was_missing(const struct error *err);
/* After a part of a composite could not be read. That is plain damage, unless the composite has
 * been swept meanwhile, and is now missing. Yields -1. */
int content_part_failed(struct store *store, enum content_table table, const struct digest *whole,
                        struct error *err);
