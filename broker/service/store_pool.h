/* Keeps open connections to one store, so that a server's threads can reuse them. One thread uses a
 * connection at a time. */
#pragma once

#include "broker/core/caller.h"

struct store_pool;

struct store_pool *store_pool_new(const char *path); /* the pool borrows `path` */
void store_pool_free(struct store_pool *pool);

/* A broker whose store came from the pool. Zeroed, it holds nothing. */
struct loan {
    struct broker broker;
    struct store_pool *from;
};

#define OWNED_LOAN OWNED(loan_end) struct loan

int loan_begin(struct store_pool *pool, const struct caller *caller, struct loan *loan,
               struct error *err);
void loan_end(struct loan *loan);
