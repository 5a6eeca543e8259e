/* A run as a caller writes it in JSON, read into a request under the operator's terms. */
#pragma once

#include "broker/run/run.h"

/* Zeroed is empty. It points into itself, so it stays where it was read. */
struct order {
    struct run_request request;
    bool waits;
    json_t *document; /* which the request borrows from */
    struct buffer argv;
    struct buffer variables;
    struct buffer inputs;
    struct buffer stdin_bytes;
    struct sent sent_inputs;
    struct sent files;
};

#define OWNED_ORDER OWNED(order_free) struct order

void order_free(struct order *order);
/* The bytes of memory that it occupies, which can be many times the size of its JSON. */
uint64_t order_memory(const struct order *order);
/* Only that it has the right keys and types. */
int order_check_shape(const json_t *document, struct error *err);
/* Takes one that has passed that. */
int order_read(struct order *order, json_t *document, const struct run_request *terms,
               struct error *err);
