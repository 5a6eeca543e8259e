/* Builds a series of netlink messages, and sends them to the kernel together. Each message has a
 * header and then attributes, and an attribute may hold further attributes. See netlink(7). */
#pragma once

#include "base/buffer.h"

enum {
    NETLINK_MAX_DEPTH = 4,
};

/* A zeroed request is empty. */
struct netlink_request {
    struct buffer bytes;
    size_t message;                   /* the offset of the last message */
    size_t nested[NETLINK_MAX_DEPTH]; /* the offsets of the attributes that have not ended */
    size_t depth;
};

#define OWNED_NETLINK_REQUEST OWNED(netlink_request_free) struct netlink_request

void netlink_request_free(struct netlink_request *request);
void netlink_add_message(struct netlink_request *request, uint16_t type, uint16_t flags,
                         const void *header, size_t size);

/* These functions add an attribute to the last message. A number is written big-endian. */
void netlink_add(struct netlink_request *request, uint16_t type, const void *value, size_t size);
void netlink_add_text(struct netlink_request *request, uint16_t type, const char *text);
void netlink_add_number(struct netlink_request *request, uint16_t type, uint32_t number);
void netlink_begin_nested(struct netlink_request *request, uint16_t type);
void netlink_end_nested(struct netlink_request *request);

/* Returns whether the kernel accepted every message. */
bool netlink_send(const struct netlink_request *request, int socket);
