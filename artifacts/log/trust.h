/* Reads entries, which are the signed records of a store's operations, and decides whether each can
 * be trusted. Given an entry's digest, it fetches the entry, checks its signature, and applies the
 * rules below. It also tells whether content is absent by design, because it was pruned or was left
 * out of an import.
 *
 *  - The signers are the keys whose entries are accepted. If the user gave keys, only those are
 *    signers. Otherwise the signers are the store's current key, the keys that it used earlier, and
 *    the keys that its owner trusts, except for any that the owner distrusts.
 *  - An entry of the store's log must be signed by the key that the log had at that position. If
 *    that key has since been replaced (see artifacts/receipt/rotation_entry.h), the entry must also
 *    be in the Merkle tree whose root the new key signed. So someone who steals a retired key
 *    cannot add entries with it.
 *  - An entry from another store must be listed by an import in this store's log. If the entry's
 *    key has retired, the entry must claim a position in its own log that is before the
 *    retirement. */
#pragma once

#include "artifacts/receipt/rotation_entry.h"
#include "artifacts/store/store.h"

struct trust;

/* Keeps a copy of `given`, which may be empty. Nothing is read until it is needed. */
int trust_open(struct store *store, const struct keyring *given, struct trust **trust,
               struct error *err);
void trust_close(struct trust *trust);
/* Tells whether the user gave the keys to trust. */
bool trust_is_pinned(const struct trust *trust);

/* Reads an entry that one of the signers signed, into a zeroed entry. `receipt` may be NULL. */
int trust_read(struct trust *trust, const struct digest *digest, struct entry *entry,
               struct receipt *receipt, struct error *err);
/* Reads an entry of the store's own log that any key of that log signed, even a key that is not a
 * signer. Use this for bookkeeping, and not to rely on the entry's results. */
int trust_read_record(struct trust *trust, const struct digest *digest, struct entry *entry,
                      struct receipt *receipt, struct error *err);

/* Reads an imported entry whoever signed it, so that its content can be kept or checked. The entry
 * is accepted because its import lists its digest. */
int trust_read_brought(struct trust *trust, const struct digest *digest, struct entry *entry,
                       struct error *err);

/* Reads one half of a rotation, which is checked against the key that it names. */
int trust_read_rotation(struct trust *trust, const struct digest *digest, struct entry *entry,
                        struct receipt *receipt, struct error *err);

/* Tells whether the import that brought this entry lists the content as omitted, or whether the
 * content is an omitted home or root that the entry carries on. */
bool trust_omits(const struct trust *trust, const struct entry *entry,
                 const struct digest *content);

/* Returns 1 if a prune in the store's log released either the entry or the import that brought it,
 * and 0 if none did. */
int trust_is_pruned(struct trust *trust, const struct entry *entry, struct error *err);

/* A view shows the store's keys and rotations. It is valid until the next call on the trust. */
struct trust_view {
    struct keyring signers;
    struct keyring distrusted;
    struct keyring log_keys; /* every key that the store's log has had, oldest first */
    const struct rotations *own;
    const struct rotations *imported;
};

int trust_view(struct trust *trust, struct trust_view *view, struct error *err);
/* Fails unless `signer` was the key of the store's log at position `index`. */
int trust_check_signer(struct trust *trust, uint64_t index, const struct key_id *signer,
                       struct error *err);
