/* The store's log as a whole: its Merkle tree, checked against its last entry, and checkpoints. */
#pragma once

#include "artifacts/receipt/checkpoint.h"
#include "broker/core/broker.h"

/* Zeroed is empty. */
struct log_tree {
    struct merkle_tree tree;
    struct key_id last_signer;
};

#define OWNED_LOG_TREE OWNED(log_tree_free) struct log_tree

void log_tree_free(struct log_tree *log_tree);

/* Reads every leaf, or those that are new since the last call, and no receipt but the last. */
int log_tree_load(const struct broker *broker, struct log_tree *log_tree, struct error *err);
/* Loads, and signs a checkpoint of all that was loaded. */
int log_tree_sign(const struct broker *broker, struct log_tree *log_tree,
                  struct checkpoint *checkpoint, struct buffer *note, struct error *err);
json_t *log_tree_describe(const struct checkpoint *checkpoint, const struct buffer *note);

/* That the log has only grown since a checkpoint. */
struct growth {
    struct checkpoint since;
    struct checkpoint now;
    struct merkle_proof proof;
};

/* Takes a loaded log tree, and the path of a checkpoint that one of the store's keys signed. */
int log_tree_check_growth(const struct broker *broker, const struct log_tree *log_tree,
                          const char *path, struct growth *growth, struct error *err);
