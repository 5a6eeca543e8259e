/* Makes every outgoing connection of the network proxy. A connection is first logged (see
 * connection_log.h), and then goes either to an upstream proxy or to an address that the run's
 * network rules allow. For a direct connection, the address is checked as libcurl opens the socket
 * for it, so a second DNS lookup cannot change it. An upstream proxy makes its own lookup. */
#pragma once

#include "base/libcurl.h"
#include "net/proxy/client.h"
#include "net/proxy/connection_log.h"

struct connector_options {
    bool secure;         /* The connection is for https or for a tunnel. */
    bool explicit_grant; /* See egress_rules_admits. */
};

/* Set the first two fields, and zero the rest. A connection is kept open for the next request. */
struct connector {
    const struct egress_rules *egress_rules;
    struct client *client; /* This is NULL for a download. */

    CURL *curl;
    CURLM *multi; /* This keeps the connection between two transfers. */
    struct connection_log *log;
    struct host host;
    bool explicit_grant;
    bool proxied;
    struct curl_slist *connect_to;
    enum {
        CONNECTOR_UNTRIED,
        CONNECTOR_REFUSED,
        CONNECTOR_TRIED
    } attempt;
    struct address refused;
    uint64_t bytes_moved; /* This counts both directions. */
    uint64_t last_moved_ms;
    char curl_error[CURL_ERROR_SIZE];
};

#define OWNED_CONNECTOR OWNED(connector_free) struct connector

enum {
    /* This is how long to wait for a silent server after the code has closed its side. */
    CONNECTOR_HUNG_UP_TIMEOUT_MS = 20000,
};

void connector_free(struct connector *connector);

/* Opens the log, and prepares `curl` so that the caller can add its own options. */
int connector_prepare(struct connector *connector, struct connection_log *log,
                      const struct url *url, struct connector_options options, struct error *err);
/* Logs the address that the connection went to. */
void connector_note_peer(struct connector *connector, const char *address);
/* Turns a libcurl error into `err`, logs it as the reason, and returns -1. */
int connector_explain(struct connector *connector, CURLcode code, struct error *err);
