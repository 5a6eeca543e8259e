/* A fixed number of threads that carry out tasks, and divide their time fairly among owners.
 *
 * A free thread takes a task of the owner that has fewest running. Among equals, it picks the owner
 * that has gone longest without a thread. One owner's tasks start in the order that they came.
 *
 * Tasks of one lane go one at a time and in order, whoever owns them. They hold no thread while
 * they wait, so a long queue on one channel holds up no other. */
#pragma once

#include "artifacts/receipt/entry.h"

struct task {
    char lane[CHANNEL_MAX + 1];      /* or empty for none */
    void (*work)(struct task *task); /* may free it */
    const void *owner;               /* it is only compared, and may be NULL */

    /* The rest belongs to the pool. */
    struct task *next;
    bool blocked;             /* an earlier task of its lane is waiting or running */
    size_t owner_running;     /* how many tasks of its owner have a thread */
    uint64_t owner_last_seen; /* the pool's clock when it came, or its owner last had a thread */
};

struct pool;

int pool_start(size_t threads, struct pool **out, struct error *err);
void pool_add(struct pool *pool, struct task *task);
/* Returns whether it was still waiting. If so, it is the caller's again. */
bool pool_withdraw(struct pool *pool, struct task *task);
/* Returns once every task is done. */
void pool_stop(struct pool *pool);
