/* Keeps open connections to one store, so that a server's threads can reuse them. One thread uses a
 * connection at a time. */
#pragma once

#include "broker/core/caller_scope.h"

struct store_pool;

struct store_pool *store_pool_new(const char *path); /* the pool borrows `path` */
void store_pool_free(struct store_pool *pool);

/* A broker whose store came from the pool. Zeroed, it holds nothing. */
struct pooled_broker {
    struct broker broker;
    struct store_pool *from;
};

#define OWNED_POOLED_BROKER OWNED(store_pool_release) struct pooled_broker

int store_pool_acquire(struct store_pool *pool, const struct caller *caller,
                       struct pooled_broker *pooled, struct error *err);
void store_pool_release(struct pooled_broker *pooled);
