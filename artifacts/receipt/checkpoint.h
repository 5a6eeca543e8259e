/* A log's signed size and root (c2sp.org/tlog-checkpoint), and the proofs that lead to one. */
#pragma once

#include "artifacts/crypto/merkle.h"
#include "artifacts/receipt/entry.h"

/* A log's name is this and its store's origin. */
#define CHECKPOINT_NAME_PREFIX "outseal/"

struct checkpoint {
    char origin[ORIGIN_DIGITS + 1];
    struct merkle_head head;
    struct key_id signer; /* set on opening */
};

int checkpoint_sign(const struct checkpoint *checkpoint, const struct signing_key *key,
                    struct buffer *note, struct error *err);
int checkpoint_open(const struct buffer *note, const struct keyring *trusted,
                    struct checkpoint *checkpoint, struct error *err);
/* From a file, however an editor or a mail has saved it. */
int checkpoint_load(const char *path, const struct keyring *trusted, struct checkpoint *checkpoint,
                    struct error *err);

/* Fails unless `now` is the log of `old`, with nothing but more entries at its end. */
int checkpoint_check_growth(const struct checkpoint *old, const struct checkpoint *now,
                            const struct merkle_proof *proof, struct error *err);

/* As text, a proof is a heading with a number, its hashes, a blank line, and the checkpoint. */
#define PROOF_OF_INCLUSION "c2sp.org/tlog-proof@v1\nindex "
#define PROOF_OF_CONSISTENCY "old "

int checkpoint_write_proof(const char *heading, uint64_t number, const struct merkle_proof *proof,
                           const struct buffer *note, struct buffer *to, struct error *err);
/* Fails unless `text` is exactly what the above writes for this heading, number and note. */
int checkpoint_read_proof(const char *heading, uint64_t number, const struct buffer *text,
                          const struct buffer *note, struct merkle_proof *proof, struct error *err);
