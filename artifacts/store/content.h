/* Stores and fetches content in the database by its digest. This is the layer beneath object.h, and
 * it has two kinds of row. A chunk is up to 256 KiB of bytes. A composite is a larger object or a
 * tar, stored as a pointer to an object that lists its parts.
 *
 * Invariants:
 *  - A chunk is returned only after it has matched its digest.
 *  - A stored chunk is reused for new bytes only after a comparison. A damaged chunk is replaced.
 *  - New rows are staged in memory and written in short, unsynced transactions, so that hashing and
 *    compressing never hold the write lock. The rows mean nothing until an entry names them.
 *  - Large amounts are written in the background, so a failure to store them may be reported by a
 *    later put or by content_flush. */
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
    struct digest parts; /* the object that lists the parts */
};

int content_put_chunk(struct store *store, const void *data, size_t size, struct digest *digest,
                      struct error *err);

/* If the same bytes are already stored as different parts, the stored row is kept, unless `read`
 * finds that it is damaged. */
typedef int content_reader(struct store *store, const struct digest *digest, const struct sink *to,
                           struct error *err);
int content_put_composite(struct store *store, enum content_table table,
                          const struct composite *composite, content_reader *read,
                          struct error *err);

/* The next two functions return 1, or 0 if there is no such row. A chunk replaces what `to`
 * held. */
int content_get_chunk(struct store *store, const struct digest *digest, struct buffer *to,
                      struct error *err);
int content_get_composite(struct store *store, enum content_table table,
                          const struct digest *digest, struct composite *composite,
                          struct error *err);

/* Returns how many digests in the range have content, counting no further than 2, and gives one. */
int content_find_between(struct store *store, const struct digest range[static 2],
                         struct digest *found, struct error *err);

/* Writes everything that is staged to the database, without syncing. */
int content_flush(struct store *store, struct error *err);
/* Discards what was not yet flushed, after the work that staged it has failed. */
void content_discard(struct store *store);

int content_damaged(const struct digest *digest, const char *how, struct error *err);
/* Fails as damage with the code ENOENT, which content_was_missing recognises. */
int content_missing(const struct digest *digest, struct error *err);
bool content_was_missing(const struct error *err);
/* Adjusts `err` after a part of a composite could not be read, and returns -1. The failure is
 * damage, unless the composite itself has been deleted meanwhile and so counts as missing. */
int content_part_failed(struct store *store, enum content_table table, const struct digest *whole,
                        struct error *err);
