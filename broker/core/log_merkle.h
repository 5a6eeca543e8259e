/* Loads the Merkle tree of the store's whole append-only log. It also signs checkpoints, which
 * state the size and root hash of that tree, and proves that the log has only grown since an
 * earlier checkpoint. */
#pragma once

#include "artifacts/receipt/checkpoint.h"
#include "broker/core/broker.h"

/* A zeroed log tree is empty. */
struct log_merkle {
    struct merkle_tree tree;
    struct key_id last_signer;
};

#define OWNED_LOG_MERKLE OWNED(log_merkle_free) struct log_merkle

void log_merkle_free(struct log_merkle *log_merkle);

/* Reads the leaves that are new since the last call, and checks the tree against the log's last
 * entry. No other receipt is read. */
int log_merkle_load(const struct broker *broker, struct log_merkle *log_merkle, struct error *err);
/* Loads the tree, and signs a checkpoint of it. `note` gets the signed text. */
int log_merkle_sign(const struct broker *broker, struct log_merkle *log_merkle,
                    struct checkpoint *checkpoint, struct buffer *note, struct error *err);
json_t *log_merkle_describe(const struct checkpoint *checkpoint, const struct buffer *note);

/* Proves that the log has only grown since a checkpoint. */
struct log_growth {
    struct checkpoint since;
    struct checkpoint now;
    struct merkle_proof proof;
};

/* Checks that a loaded tree extends the checkpoint at `path`, which one of the store's keys must
 * have signed. */
int log_merkle_check_growth(const struct broker *broker, const struct log_merkle *log_merkle,
                            const char *path, struct log_growth *growth, struct error *err);
