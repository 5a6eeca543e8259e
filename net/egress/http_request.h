/* The head of an HTTP/1 request from the code. Pure functions.
 *
 * Nothing is passed on as it came: libcurl writes a new request from these parts. Even so, a head
 * that two readers could take differently is refused. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    REQUEST_HEAD_BYTES = 32 * 1024,
    REQUEST_MAX_HEADERS = 128,
};

struct request {
    const char *method;
    const char *target;
    struct header {
        const char *name;
        const char *value;
    } headers[REQUEST_MAX_HEADERS];
    size_t header_count;
    bool old;      /* HTTP/1.0 */
    bool closes;   /* no other request is to follow it */
    bool has_body; /* it gave a length, even of 0, or is chunked */
    bool chunked;
    uint64_t length;
};

/* The size of the head that `data` begins with, or 0 if its end has not come. */
size_t request_head_size(const char *data, size_t size);
/* Cuts a whole head into the strings that `request` points at. */
int request_parse(char *head, size_t size, struct request *request, struct error *err);
const char *request_header(const struct request *request, const char *name); /* or NULL */
/* Reads the line that begins a chunk. */
bool request_chunk_size(const char *line, uint64_t *size);
bool request_is_token(const char *text); /* as a method or a header's name must be */
/* Whether a header is about one connection or its framing, and so is never passed on. */
bool request_is_hop_header(const char *name);
