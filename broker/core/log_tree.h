/* The store's log as a whole: its Merkle tree, checked against its last entry, and checkpoints. */
#pragma once

#include "artifacts/receipt/checkpoint.h"
#include "broker/core/broker.h"

/* Zeroed is empty. */
struct ledger {
    struct merkle_tree tree;
    struct key_id last_signer;
};

#define OWNED_LEDGER OWNED(ledger_free) struct ledger

void ledger_free(struct ledger *ledger);

/* Reads every leaf, or those that are new since the last call, and no receipt but the last. */
int ledger_load(const struct broker *broker, struct ledger *ledger, struct error *err);
/* Loads, and signs a checkpoint of all that was loaded. */
int ledger_sign(const struct broker *broker, struct ledger *ledger, struct checkpoint *checkpoint,
                struct buffer *note, struct error *err);
json_t *ledger_describe(const struct checkpoint *checkpoint, const struct buffer *note);

/* That the log has only grown since a checkpoint. */
struct growth {
    struct checkpoint since;
    struct checkpoint now;
    struct merkle_proof proof;
};

/* Takes a loaded ledger, and the path of a checkpoint that one of the store's keys signed. */
int ledger_check_growth(const struct broker *broker, const struct ledger *ledger, const char *path,
                        struct growth *growth, struct error *err);
