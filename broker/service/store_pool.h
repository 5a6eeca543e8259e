/* Open handles on one store, lent to one thread at a time. */
#pragma once

#include "broker/core/caller.h"

struct handles;

struct handles *handles_new(const char *path); /* which is borrowed */
void handles_free(struct handles *handles);

/* Zeroed is none. */
struct loan {
    struct broker broker;
    struct handles *from;
};

#define OWNED_LOAN OWNED(loan_end) struct loan

int loan_begin(struct handles *handles, const struct caller *caller, struct loan *loan,
               struct error *err);
void loan_end(struct loan *loan);
