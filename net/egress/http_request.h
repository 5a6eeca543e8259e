/* Parses the request line and headers (the head) of an HTTP/1 request that code in a container
 * sends to the network proxy. The head is never passed on as it came, since libcurl writes a new
 * request from these parts. Even so, a head that two parsers could read differently is refused. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    REQUEST_HEAD_BYTES = 32 * 1024,
    REQUEST_MAX_HEADERS = 128,
};

struct http_request {
    const char *method;
    const char *target;
    struct http_header {
        const char *name;
        const char *value;
    } headers[REQUEST_MAX_HEADERS];
    size_t header_count;
    bool is_http_1_0;
    bool closes;   /* No other request follows on this connection. */
    bool has_body; /* The request has a length, even of 0, or is chunked. */
    bool chunked;
    uint64_t length;
};

/* Returns the size of the head at the start of `data`, or 0 if it is incomplete. */
size_t http_request_head_size(const char *data, size_t size);
/* Parses a complete head in place. The strings in `request` point into `head`. */
int http_request_parse(char *head, size_t size, struct http_request *request, struct error *err);
/* Returns the value of the first header with this name, or NULL. */
const char *http_request_header(const struct http_request *request, const char *name);
bool http_request_is_get_or_head(const struct http_request *request);
/* Reads the line that begins a chunk. */
bool http_request_chunk_size(const char *line, uint64_t *size);
/* Returns whether the text is valid as a method or as a header's name. */
bool http_request_is_token(const char *text);
/* Returns whether a header concerns only one connection or its framing, and so is never passed
 * on. */
bool http_request_is_hop_header(const char *name);
