/* All that the network helper is told: what one run may reach, and the rules that say so. */
#pragma once

#include "net/egress/url.h"

enum {
    EGRESS_RULES_PORT = 3128, /* of the proxy and of every gateway, on the container's loopback */
    EGRESS_RULES_MAX_GATEWAYS = 32,
    GATEWAY_NAME_BYTES = 64,
};

struct gateway {
    char name[GATEWAY_NAME_BYTES + 1];
    struct url url;
    /* What it takes beyond the usual. Each word has a space before and after it. */
    char methods[256];
    char headers[1024];
    char credential[8192]; /* a whole header, or empty */
};

/* An address that the operator has said a name is at, private or not. */
struct pin {
    char name[HOST_NAME_BYTES + 1];
    struct address address;
};

/* Zeroed grants nothing. */
struct egress_rules {
    struct buffer hosts;       /* of struct host */
    struct buffer gateways;    /* of struct gateway */
    struct buffer pins;        /* of struct pin */
    struct buffer secrets;     /* values to keep out of the log; see mask.h */
    struct buffer credentials; /* values to keep out of the log and of gateways' replies */
    struct buffer fences;      /* of struct url: a download is redirected only beneath these, */
    bool unfenced;             /* or anywhere */
};

void egress_rules_free(struct egress_rules *egress_rules);
bool egress_rules_opens_egress(const struct egress_rules *egress_rules);

/* For a process of this same build. */
void egress_rules_encode(const struct egress_rules *egress_rules, struct buffer *to);
bool egress_rules_decode(struct cursor *from, struct egress_rules *egress_rules);

const struct pin *egress_rules_find_pin(const struct egress_rules *egress_rules,
                                        const struct host *host);
/* Whether a connection to `host` may go to `address`. One that is not public must be among the
 * hosts; or be `host` itself or its pin, if a grant `spelled_out` that host and no redirect led
 * there. */
bool egress_rules_admits(const struct egress_rules *egress_rules, const struct host *host,
                         bool spelled_out, const struct address *address);

/* Each gateway has a loopback address of its own, and keeps its URL's path, so that
 * links in its pages work. */
struct host egress_rules_door(const struct egress_rules *egress_rules,
                              const struct gateway *gateway);
const struct gateway *egress_rules_find_gateway(const struct egress_rules *egress_rules,
                                                const struct host *door);
bool egress_rules_lists(const char *words, const char *word); /* in any letter case */

struct variable_name {
    char text[sizeof "OUTSEAL_GATEWAY_" + GATEWAY_NAME_BYTES];
};

struct variable_name egress_rules_variable(const struct gateway *gateway);
/* Appends the NAME=VALUE items that lead programs to the proxy and the gateways. */
void egress_rules_variables(const struct egress_rules *egress_rules, struct buffer *variables);
/* Whether it looks like one of those. They come first in an environment, and the caller's own
 * later. */
bool egress_rules_sets(const char *variable);
