/* A broker is an open store and the keys that it trusts. Every operation is written once, against
 * this; a front only parses and prints. */
#pragma once

#include "artifacts/log/trust.h"
#include "executor/engine.h"

/* Both are optional, and are called on the thread of the operation. */
struct progress {
    void (*phase)(void *context, const char *doing); /* NULL when there is nothing to show */
    void (*tick)(void *context, size_t bytes);
    void *context;
};

struct broker {
    struct store *store;
    struct trust *trust;
    struct progress progress;
    void (*on_ready)(const struct broker *broker); /* optional: see broker_ready */
    const struct caller *caller; /* whom the operation is for, or NULL for the store's owner */
    const struct reserved_id *reserved_id; /* optional: the id of the entry that it is to make */
    struct remote *remote;  /* if set, the store is only what a server has sent and proved */
    bool must_exist;        /* no store is made for it */
    uint64_t dropped_bytes; /* of cache, if there was no room to open the store */
};

#define OWNED_BROKER OWNED(broker_close) struct broker

/* Set `progress` and `must_exist`, and zero the rest. A NULL path means the default store. If keys
 * are `given`, just those are trusted. If not, runs whose broker died are recorded and cleaned up
 * on the way. */
int broker_open(struct broker *broker, const char *path, const struct keyring *given,
                struct error *err);
void broker_close(struct broker *broker);

/* A server calls this once it has started, and can no longer be refused for its settings. */
void broker_ready(const struct broker *broker);
void broker_phase(const struct broker *broker, const char *doing);
/* The entry with this digest, if a trusted key signed it. */
int broker_read(const struct broker *broker, const struct digest *digest, struct entry *entry,
                struct error *err);
