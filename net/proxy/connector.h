/* Every connection that the helper makes. It is journalled first, and goes to the upstream proxy
 * or to an address that the egress rules admits. The address is judged as libcurl opens the socket
 * for it, so no second look-up can answer differently. */
#pragma once

#include <curl/curl.h>

#include "net/proxy/client.h"
#include "net/proxy/connection_log.h"

struct dial_manner {
    bool secure;      /* https, or a tunnel */
    bool spelled_out; /* see egress_rules_admits */
};

/* Set the first two, and zero the rest. It keeps a connection for the next request. */
struct dial {
    const struct egress_rules *egress_rules;
    struct client *client; /* or NULL */

    CURL *curl;
    struct record *record;
    struct host host;
    bool spelled_out;
    bool proxied;
    struct curl_slist *pinned;
    enum {
        DIAL_UNTRIED,
        DIAL_REFUSED,
        DIAL_TRIED
    } attempt;
    struct address refused;
    uint64_t moved;    /* bytes either way, and */
    uint64_t moved_at; /* when that last changed */
    char complaint[CURL_ERROR_SIZE];
};

#define OWNED_DIAL OWNED(dial_free) struct dial

enum {
    /* How long a silent server is waited for once the code has stopped sending for good. */
    DIAL_HUNG_UP_PATIENCE_MS = 20000,
};

void dial_free(struct dial *dial);

/* Opens the record, and readies `curl` for the caller's own options. */
int dial_prepare(struct dial *dial, struct record *record, const struct url *url,
                 struct dial_manner manner, struct error *err);
/* Notes in the record where a connection went, once there is one. */
void dial_note_peer(struct dial *dial, const char *address);
/* Fails with the meaning of a libcurl error, which the record gets too. */
int dial_explain(struct dial *dial, CURLcode code, struct error *err);
