/* Describes and checks key rotations, and works out from them which key was allowed to sign at each
 * position of a store's log. A rotation replaces the key that signs a log. A log entry has room for
 * only one signature, so a rotation is two consecutive entries, called halves, that each name both
 * keys. The old key signs the first half to retire, and the new key signs the second half to take
 * over.
 *
 * A half's signature is checked against a public key that is written in the half itself, so anyone
 * can make a valid half with a key of their own. A single half therefore never makes a key trusted.
 * It can only cause entries that its own signer signed to be refused. */
#pragma once

#include "artifacts/receipt/receipt.h"

/* Holds one half of a rotation. */
struct rotation {
    struct entry_link self;
    char origin[ORIGIN_DIGITS + 1];
    uint64_t log_index;
    struct digest log_root;
    struct public_key retired;
    struct public_key successor;
    bool accepts; /* true for the second half, which the successor signed */
};

/* A zeroed list is empty. */
struct rotations {
    struct rotation *halves;
    size_t count;
};

void rotations_free(struct rotations *list);
int rotations_add(struct rotations *list, const struct rotation *half, struct error *err);

/* Adds the action and the two keys to the requests of both halves. */
int rotation_describe(struct entry halves[static 2], const struct public_key *retired,
                      const struct public_key *successor, struct error *err);
/* Returns false if the entry is not a well-formed half of a rotation. */
bool rotation_read(const struct entry *entry, struct rotation *half);
/* Checks the receipt against the key that the half itself names, and fills `half` and a zeroed
 * entry. */
int rotation_open(const struct receipt *receipt, struct entry *entry, struct rotation *half,
                  struct error *err);
const struct public_key *rotation_signer(const struct rotation *half);

/* Tells whether the half belongs to the log of `origin`, or retires one of `keys`. */
bool rotation_concerns(const struct rotation *half, const char *origin, const struct keyring *keys);

/* Returns a half in which `key` retired and that is not in `except`, or NULL. `except` may be
 * NULL. */
const struct rotation *rotations_find_retirement(const struct rotations *list,
                                                 const struct key_id *key,
                                                 const struct rotations *except);
/* Checks an entry that has no proof of its place in a log. Fails if the entry's signer has retired,
 * unless the entry claims an earlier place in the same log. */
int rotations_check_claim(const struct rotations *list, const struct entry *entry,
                          struct error *err);

/* The remaining functions take a chain, which is all the halves of one log in their order. */

/* Fails unless the chain consists of whole rotations, each of which retires the key that the
 * previous rotation accepted. Appends every key of the chain to `keys`, oldest first. */
int rotations_check_chain(const struct rotations *chain, struct buffer *keys, struct error *err);
/* Fails unless `signer` was the log's key at position `index`. `only` is the log's key if the chain
 * is empty. */
int rotations_check_signer(const struct rotations *chain, const struct key_id *only, uint64_t index,
                           const struct key_id *signer, struct error *err);
