/* Defines the broker, which is an open store (Outseal's database) together with the keys that it
 * trusts. It opens and closes a broker, and reads signed records through it. Every operation is
 * written once and takes a broker. The command line, the HTTP server and the MCP server only parse
 * requests and print results. */
#pragma once

#include "artifacts/log/trust.h"
#include "executor/engine.h"

/* Reports how far an operation has got. Both functions are optional, and are called on the thread
 * of the operation. */
struct progress {
    void (*phase)(void *context, const char *doing); /* `doing` is NULL to show nothing. */
    void (*tick)(void *context, size_t bytes);
    void *context;
};

/* A partial store has no log, and holds only the objects that one read needs. */
struct partial_store {
    /* The pack has the objects, and lists the entries and the content that are known to be gone. */
    const struct pack *pack;
    /* Fills a zeroed entry with the entry that is `steps` before a channel's head or an id. */
    int (*resolve)(void *context, const char *name, uint64_t steps, struct entry *entry,
                   struct error *err);
    void *context;
};

struct broker {
    struct store *store;
    struct trust *trust;
    uint64_t dropped_bytes; /* This much cache was deleted to make room for opening the store. */

    /* The remaining fields are optional. */
    struct progress progress;
    void (*on_ready)(const struct broker *broker); /* broker_ready calls this function. */
    const struct caller *caller;           /* NULL means that the store's owner is the caller. */
    const struct reserved_id *reserved_id; /* The operation's new entry must take this id. */
    const struct partial_store *partial;   /* This is set if `store` is a partial store. */
    /* This backend opened the broker. Only commands use the field. */
    const struct backend *backend;
};

#define OWNED_BROKER OWNED(broker_close) struct broker

/* Opens the store at `path`, and creates the store if it does not exist. If any keys are `given`,
 * only those keys are trusted. */
int broker_open(struct broker *broker, const char *path, const struct keyring *given,
                struct error *err);
void broker_close(struct broker *broker);

/* A server calls this once it has started, and can no longer be refused for its settings. */
void broker_ready(const struct broker *broker);
/* Reports that the operation has begun a new phase, such as "signing". */
void broker_phase(const struct broker *broker, const char *doing);
/* Reads the entry that has this digest, and fails unless a trusted key signed the entry. */
int broker_read(const struct broker *broker, const struct digest *digest, struct entry *entry,
                struct error *err);
/* Reads an entry even if its key is distrusted, so that the entry can still be listed and a channel
 * can be moved off it. */
int broker_read_record(const struct broker *broker, const struct digest *digest,
                       struct entry *entry, struct error *err);
