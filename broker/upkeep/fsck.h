/* Checks all that a store holds, and goes on past damage, to say what it touches. It changes
 * nothing, and may run beside writers, prunes and gc. */
#pragma once

#include "broker/core/broker.h"

struct problem {
    /* database, log, receipt, channel, intent, token, image, content or unused */
    const char *kind;
    const char *id; /* these four may be NULL. The entry that it touches, */
    const char *channel;
    const char *path;            /* where in it, such as /outbox/NAME, /inbox/NAME or stdout, */
    const struct digest *digest; /* and the content that belongs there */
    const char *message;
};

/* Set the first three, and zero the rest. */
struct fsck {
    const struct broker *broker;
    int (*report)(void *context, const struct problem *problem, struct error *err);
    void *context;

    uint64_t entries;
    uint64_t pruned;    /* of those entries */
    uint64_t untrusted; /* imported under a key that does not count here, and checked by digest */
    uint64_t objects;
    uint64_t bytes;
    uint64_t problems;
    bool has_key; /* without it, intents, tokens and images cannot be checked */
};

/* Fails only if it could not check. */
int fsck_run(struct fsck *fsck, struct error *err);
