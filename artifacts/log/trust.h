/* The only way from a digest in the store to an entry: it decides whose signature counts, and
 * where.
 *
 *  - The signers are the keys that were given. With none given, they are the store's own key, those
 *    that it took over from, and the trusted ones, less the distrusted.
 *  - An entry of the store's log is signed by the key whose turn it was. If that key has retired,
 *    the entry is under the root that its successor signed, so stealing it later gains nothing.
 *  - Any other entry is listed by an import in the log, and does not own to a place after its
 *    key's retirement. */
#pragma once

#include "artifacts/receipt/key_rotation.h"
#include "artifacts/store/store.h"

struct trust;

/* Keeps a copy of `given`, which may be empty. Nothing is read until it is needed. */
int trust_open(struct store *store, const struct keyring *given, struct trust **trust,
               struct error *err);
void trust_close(struct trust *trust);
bool trust_is_pinned(const struct trust *trust); /* keys were given */

/* Fills a zeroed entry. `receipt` may be NULL. */
int trust_read(struct trust *trust, const struct digest *digest, struct entry *entry,
               struct receipt *receipt, struct error *err);
/* For an entry that is read only as a record of the log. It may be from any key of that log, even
 * one that is not a signer. */
int trust_read_record(struct trust *trust, const struct digest *digest, struct entry *entry,
                      struct receipt *receipt, struct error *err);

/* For an imported entry whose content is to be kept or checked, whoever signed it. It counts
 * because its import lists its digest. */
int trust_read_brought(struct trust *trust, const struct digest *digest, struct entry *entry,
                       struct error *err);

/* For half of a rotation, which names its own signer. */
int trust_read_rotation(struct trust *trust, const struct digest *digest, struct entry *entry,
                        struct receipt *receipt, struct error *err);

/* Whether the import that brought this entry signed that the content was left out. */
bool trust_omits(const struct trust *trust, const struct entry *entry,
                 const struct digest *content);

/* Returns 1 if a prune of the store's log released the entry, or the import that brought it. */
int trust_is_pruned(struct trust *trust, const struct entry *entry, struct error *err);

/* Good until the next call on the trust. */
struct trust_view {
    struct keyring signers;
    struct keyring distrusted;
    struct keyring keepers; /* every key that the store's log has had, oldest first */
    const struct rotations *own;
    const struct rotations *imported;
};

int trust_view(struct trust *trust, struct trust_view *view, struct error *err);
/* Fails unless it was this key's turn at that place of the store's log. */
int trust_check_turn(struct trust *trust, uint64_t index, const struct key_id *signer,
                     struct error *err);
