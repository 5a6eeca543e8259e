/* Signs and checks checkpoints. A checkpoint is a signed note of a log's size and Merkle root, in
 * the format of c2sp.org/tlog-checkpoint. Whoever keeps one can later check that the log has only
 * grown. This module also writes and reads the text of the Merkle proofs that lead to a
 * checkpoint. */
#pragma once

#include "artifacts/crypto/merkle.h"
#include "artifacts/receipt/entry.h"

/* A log's name is this prefix followed by its store's origin. */
#define CHECKPOINT_NAME_PREFIX "outseal/"

struct checkpoint {
    char origin[ORIGIN_DIGITS + 1];
    struct merkle_head head;
    struct key_id signer; /* set by checkpoint_open */
};

int checkpoint_sign(const struct checkpoint *checkpoint, const struct signing_key *key,
                    struct buffer *note, struct error *err);
/* Checks the note's signature against the trusted keys, and parses the note. */
int checkpoint_open(const struct buffer *note, const struct keyring *trusted,
                    struct checkpoint *checkpoint, struct error *err);
/* Opens a checkpoint from a file, even if an editor or a mail program has added a byte order mark
 * or changed the line ends. */
int checkpoint_load(const char *path, const struct keyring *trusted, struct checkpoint *checkpoint,
                    struct error *err);

/* Fails unless the log of `now` is the log of `old`, with zero or more entries added at its end. */
int checkpoint_check_growth(const struct checkpoint *old, const struct checkpoint *now,
                            const struct merkle_proof *proof, struct error *err);

/* The text of a proof is one of these headings with a number, the proof's hashes, a blank line, and
 * the checkpoint. */
#define PROOF_OF_INCLUSION "c2sp.org/tlog-proof@v1\nindex "
#define PROOF_OF_CONSISTENCY "old "

int checkpoint_write_proof(const char *heading, uint64_t number, const struct merkle_proof *proof,
                           const struct buffer *note, struct buffer *to, struct error *err);
/* Fails unless `text` is exactly what checkpoint_write_proof writes for this heading, number and
 * note. */
int checkpoint_read_proof(const char *heading, uint64_t number, const struct buffer *text,
                          const struct buffer *note, struct merkle_proof *proof, struct error *err);
