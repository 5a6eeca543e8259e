/* Reads a run request from the JSON that a server's caller sends, and adds the operator's settings.
 * The keys and their types come from the table in run_request.h. */
#pragma once

#include "broker/run/run.h"

/* A request together with the memory that it points to. It must not move once it has been read.
 * Zeroed, it is empty. */
struct parsed_request {
    struct run_request request;
    bool waits; /* the caller wants its answer when the run has ended */
    struct run_strings strings;
    struct buffer stdin_bytes;
    struct uploaded sent_inputs;
    struct uploaded files;
};

#define OWNED_PARSED_REQUEST OWNED(parsed_request_free) struct parsed_request

void parsed_request_free(struct parsed_request *parsed);
/* Returns the bytes of memory that the request occupies, which can be many times the size of its
 * JSON. */
uint64_t parsed_request_memory(const struct parsed_request *parsed);
/* Checks only that the document has the right keys and types. */
int parsed_request_check_shape(const json_t *document, struct error *err);
/* Does the same for a request to start a session. */
int parsed_request_check_session_shape(const json_t *document, struct error *err);
/* Reads a document that has passed either check. `terms` are the operator's settings,
 * as service.h describes them. */
int parsed_request_read(struct parsed_request *parsed, json_t *document,
                        const struct run_request *terms, struct error *err);
