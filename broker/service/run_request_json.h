/* A run as a caller writes it in JSON, read into a request under the operator's terms. */
#pragma once

#include "broker/run/run.h"

/* Zeroed is empty. It points into itself, so it stays where it was read. */
struct parsed_request {
    struct run_request request;
    bool waits;
    json_t *document; /* which the request borrows from */
    struct buffer argv;
    struct buffer variables;
    struct buffer inputs;
    struct buffer stdin_bytes;
    struct uploaded sent_inputs;
    struct uploaded files;
};

#define OWNED_PARSED_REQUEST OWNED(parsed_request_free) struct parsed_request

void parsed_request_free(struct parsed_request *order);
/* The bytes of memory that it occupies, which can be many times the size of its JSON. */
uint64_t parsed_request_memory(const struct parsed_request *order);
/* Only that it has the right keys and types. */
int parsed_request_check_shape(const json_t *document, struct error *err);
/* Takes one that has passed that. */
int parsed_request_read(struct parsed_request *order, json_t *document,
                        const struct run_request *terms, struct error *err);
