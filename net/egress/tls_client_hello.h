/* Finds the server name (SNI) in the first bytes that a TLS client sends (RFC 8446 4.1.2, RFC 6066
 * 3), so that the network proxy can check that a tunnel is used for the host that was allowed. The
 * message may be split over any number of TLS records. */
#pragma once

#include "net/egress/host_match.h"

enum {
    TLS_CLIENT_HELLO_MAX_BYTES = 32 * 1024, /* This bounds all the records together. */
};

enum tls_client_hello_verdict {
    TLS_CLIENT_HELLO_INCOMPLETE,
    TLS_CLIENT_HELLO_NOT_TLS,
    /* This includes a hello that names two servers, since another parser might pick the other. */
    TLS_CLIENT_HELLO_MALFORMED,
    TLS_CLIENT_HELLO_READ,
};

/* `name` is left empty if the hello names no server. */
enum tls_client_hello_verdict tls_client_hello_read(const void *data, size_t size,
                                                    char name[static HOST_NAME_BYTES + 2]);
