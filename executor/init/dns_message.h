/* Parses a DNS query, and turns it into a reply (RFC 1035 4.1). The container's init (PID 1) uses
 * it to answer the look-ups of the code in the container; see resolver.h. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DNS_MESSAGE_BYTES = 512, /* This holds any question, and any reply that is written here. */
    DNS_NAME_BYTES = 253,
    DNS_TYPE_IPV4 = 1,
    DNS_TYPE_IPV6 = 28,
};

enum dns_result {
    DNS_FOUND = 0,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
};

struct dns_question {
    /* The name is in lower case, with no last dot. It is empty if it has any character but letters,
     * digits, '-' and '_', so it is safe to print and to put in a request. */
    char name[DNS_NAME_BYTES + 1];
    uint16_t type;
    size_t end; /* the offset in the message at which the question ends */
};

/* Returns false unless the message is a query with exactly one question. */
bool dns_message_read(const uint8_t *message, size_t size, struct dns_question *question);
/* Rewrites the query as its reply, and returns the new size. `address` may be NULL. */
size_t dns_message_reply(uint8_t message[static DNS_MESSAGE_BYTES],
                         const struct dns_question *question, enum dns_result result,
                         const struct in_addr *address);
