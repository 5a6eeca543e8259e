/* A broker is an open store, the keys that it trusts, and the engine that it runs things with.
 * Every operation is written once, against this; a front only parses and prints. */
#pragma once

#include "artifacts/receipt.h"
#include "artifacts/store.h"
#include "executor/engine.h"

/* Both are optional, and are called on the thread of the operation. */
struct progress {
    void (*phase)(void *context, const char *doing); /* NULL when there is nothing to show */
    void (*tick)(void *context, size_t bytes);
    void *context;
};

struct broker {
    struct store *store;
    const struct engine *engine;
    struct keyring given; /* if it is empty, the store's own key is trusted */
    struct progress progress;
};

#define OWNED_BROKER OWNED(broker_close) struct broker

/* Set `given` and `progress`, and zero the rest. A NULL path means the default store. Runs whose
 * broker died are recorded and cleaned up on the way, unless keys are given. */
int broker_open(struct broker *broker, const char *path, struct error *err);
void broker_close(struct broker *broker);

void broker_phase(const struct broker *broker, const char *doing);
int broker_trusted(const struct broker *broker, struct keyring *trusted, struct error *err);
/* The entry with this digest, if a trusted key signed it. */
int broker_read(const struct broker *broker, const struct digest *digest, struct entry *entry,
                struct error *err);
/* The same, with the receipt that it came from. */
int broker_read_receipt(const struct broker *broker, const struct digest *digest,
                        struct entry *entry, struct receipt *receipt, struct error *err);
