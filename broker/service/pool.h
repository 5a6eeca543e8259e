/* A fixed number of threads that take tasks in order. Tasks of one lane go one at a time, and hold
 * no thread while they wait, so a long queue on one channel holds up no other. */
#pragma once

#include "artifacts/entry.h"

struct task {
    char lane[CHANNEL_MAX + 1];      /* or empty for none */
    void (*work)(struct task *task); /* may free it */
    struct task *next;
};

struct pool;

int pool_start(size_t threads, struct pool **out, struct error *err);
void pool_add(struct pool *pool, struct task *task);
/* Returns whether it was still waiting. If so, it is the caller's again. */
bool pool_withdraw(struct pool *pool, struct task *task);
/* Returns once every task is done. */
void pool_stop(struct pool *pool);
