/* The server name in the first bytes that a TLS client sends (RFC 8446 4.1.2, RFC 6066 3). A pure
 * function. The message may be cut over any number of records. */
#pragma once

#include "net/egress/host.h"

enum {
    TLS_CLIENT_HELLO_MAX_BYTES = 32 * 1024, /* of its records together */
};

enum tls_client_hello_verdict {
    TLS_CLIENT_HELLO_INCOMPLETE,
    TLS_CLIENT_HELLO_NOT_TLS,
    TLS_CLIENT_HELLO_MALFORMED, /* or naming two servers, so that another reader might find the
                                   other */
    TLS_CLIENT_HELLO_READ,
};

/* `name` is empty if it names no server. */
enum tls_client_hello_verdict tls_client_hello_read(const void *data, size_t size,
                                                    char name[static HOST_NAME_BYTES + 2]);
