/* A rotation hands a log from one key to the next. A receipt has room for one signature, so it is
 * two entries side by side that each name both keys: the old key retires, and the new one accepts.
 *
 * A half is checked against the key that it names, so anyone can make one. By itself it can only
 * narrow what its own signer is good for. */
#pragma once

#include "artifacts/receipt/receipt.h"

struct rotation {
    struct entry_link self;
    char origin[ORIGIN_DIGITS + 1];
    uint64_t log_index;
    struct digest log_root;
    struct public_key retired;
    struct public_key successor;
    bool accepts; /* it is the second half, which the successor signed */
};

/* Zeroed is empty. */
struct rotations {
    struct rotation *halves;
    size_t count;
};

void rotations_free(struct rotations *list);
int rotations_add(struct rotations *list, const struct rotation *half, struct error *err);

/* Adds to the requests of both halves. */
int rotation_describe(struct entry halves[static 2], const struct public_key *retired,
                      const struct public_key *successor, struct error *err);
bool rotation_read(const struct entry *entry, struct rotation *half);
/* Fills a zeroed entry too. */
int rotation_open(const struct receipt *receipt, struct entry *entry, struct rotation *half,
                  struct error *err);
const struct public_key *rotation_signer(const struct rotation *half);

/* Whether the half is of this log, or retires one of its keys. */
bool rotation_concerns(const struct rotation *half, const char *origin, const struct keyring *keys);

/* A half in which this key retired, and that `except` lacks; or NULL. `except` may be NULL. */
const struct rotation *rotations_find_retirement(const struct rotations *list,
                                                 const struct key_id *key,
                                                 const struct rotations *except);
/* For an entry that has no proof: fails if it owns to a place outside its signer's turn. */
int rotations_check_claim(const struct rotations *list, const struct entry *entry,
                          struct error *err);

/* The rest take the halves of one log, in its order. */

/* Fails unless they are whole rotations, each from the key that the one before made. Appends every
 * key that they name, oldest first. */
int rotations_check_chain(const struct rotations *chain, struct buffer *keys, struct error *err);
/* Fails unless it was this key's turn at that place. `only` is the key of a log that has no
 * rotation. */
int rotations_check_turn(const struct rotations *chain, const struct key_id *only, uint64_t index,
                         const struct key_id *signer, struct error *err);
