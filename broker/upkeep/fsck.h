/* Implements `outseal fsck`, which checks everything that a store holds: the database, the signed
 * log, tokens, images and all content. It continues past damage to report all that the damage
 * affects. The check changes nothing, and may run beside writers and garbage collection. */
#pragma once

#include "broker/core/broker.h"

struct fsck_problem {
    /* The kind is database, log, receipt, channel, intent, token, image, content or unused. */
    const char *kind;
    const char *id; /* the entry that is affected, or NULL */
    const char *channel;
    const char *path;            /* such as /outbox/NAME, /inbox/NAME or stdout, or NULL */
    const struct digest *digest; /* the content that belongs at that path, or NULL */
    const char *message;
};

/* Set `broker`, `report` and `context`, and zero the rest. */
struct fsck {
    const struct broker *broker;
    int (*report)(void *context, const struct fsck_problem *problem, struct error *err);
    void *context;

    uint64_t entries;
    uint64_t pruned; /* how many of the entries were pruned */
    /* This counts the imported entries whose key is not trusted here. They are checked by digest
     * only. */
    uint64_t untrusted;
    uint64_t objects;
    uint64_t bytes;
    uint64_t problems;
    /* Intents, tokens and images can be checked only if the store has its key. */
    bool has_key;
};

/* Problems go to `report`. The function itself fails only if the check could not be made. */
int fsck_run(struct fsck *fsck, struct error *err);
