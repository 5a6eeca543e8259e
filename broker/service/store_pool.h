/* Open handles on one store, lent to one thread at a time. */
#pragma once

#include "broker/core/caller.h"

struct store_pool;

struct store_pool *store_pool_new(const char *path); /* which is borrowed */
void store_pool_free(struct store_pool *handles);

/* Zeroed is none. */
struct loan {
    struct broker broker;
    struct store_pool *from;
};

#define OWNED_LOAN OWNED(loan_end) struct loan

int loan_begin(struct store_pool *handles, const struct caller *caller, struct loan *loan,
               struct error *err);
void loan_end(struct loan *loan);
