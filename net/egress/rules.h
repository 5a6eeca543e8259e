/* Describes what one run may reach through the network proxy, and checks addresses against that. A
 * run can be allowed hosts and gateways. A gateway is a local address that the proxy forwards to
 * one URL prefix, and to which it may add a credential that the sandboxed code never sees. A host
 * is decrypted if the proxy reads its requests, to keep it read-only or to add a secret. The module
 * also encodes the rules for the proxy's process, and makes the environment variables that lead the
 * container's programs to the proxy. */
#pragma once

#include "net/egress/url.h"

enum {
    /* The proxy and the gateways use this port on the container's loopback. */
    EGRESS_RULES_PORT = 3128,
    EGRESS_RULES_MAX_GATEWAYS = 32,
    GATEWAY_NAME_BYTES = 64,
    /* Each secret is masked in about a dozen forms, and a masker takes only so many. */
    EGRESS_RULES_MAX_SECRETS_OF_HOST = 8,
};

/* A run that has decrypted hosts finds the certificates that it should trust in this folder. */
#define EGRESS_TRUST_PATH "/.outseal-trust"
#define EGRESS_TRUST_BUNDLE EGRESS_TRUST_PATH "/bundle.pem"

/* A secret that the proxy adds to requests for one host. See secret_insertion.h. */
struct host_secret {
    struct host host;
    char name[256];
    char value[8192];
};

struct gateway {
    char name[GATEWAY_NAME_BYTES + 1];
    struct url url;
    /* These list the methods and headers that the gateway allows beyond the default ones. Each word
     * has a space before and after it. */
    char methods[256];
    char headers[1024];
    char credential[8192]; /* This is a complete header line, or empty. */
};

/* The policy can fix the address of a host name, in place of DNS. The address may be private. */
struct fixed_address {
    char name[HOST_NAME_BYTES + 1];
    struct address address;
};

/* Zeroed rules grant nothing. */
struct egress_rules {
    /* These three are arrays of struct host. No host is among both of the first two. */
    struct buffer hosts; /* The code may send these hosts anything, and none is decrypted. */
    struct buffer decrypted_hosts;
    struct buffer read_hosts;      /* These are the decrypted hosts that may only be read. */
    struct buffer host_secrets;    /* This is an array of struct host_secret. */
    struct buffer gateways;        /* This is an array of struct gateway. */
    struct buffer fixed_addresses; /* This is an array of struct fixed_address. */
    struct buffer secrets;         /* These values are masked in the log. See base/secret_mask.h. */
    struct buffer credentials; /* These values are masked in the log and in gateways' responses. */
    /* A download may be redirected only beneath the prefixes in this array of struct url, unless
     * `redirects_anywhere` is set. */
    struct buffer redirect_prefixes;
    bool redirects_anywhere;
};

void egress_rules_free(struct egress_rules *egress_rules);
bool egress_rules_need_proxy(const struct egress_rules *egress_rules);
/* Returns whether any grant of a host covers this one, decrypted or not. */
bool egress_rules_reach(const struct egress_rules *egress_rules, const struct host *host);
/* Appends every granted host to an array of struct host. */
void egress_rules_list_hosts(const struct egress_rules *egress_rules, struct buffer *hosts);

/* The encoding can be read only by a process of the same build. */
void egress_rules_encode(const struct egress_rules *egress_rules, struct buffer *to);
bool egress_rules_decode(struct cursor *from, struct egress_rules *egress_rules);

const struct fixed_address *egress_rules_find_fixed_address(const struct egress_rules *egress_rules,
                                                            const struct host *host);
/* Returns whether a connection to `host` may go to `address`. An address that is not public must
 * itself be among the granted hosts, and a read-only one serves only read-only hosts. With
 * `explicit_grant`, which means that a grant named `host` and no redirect led there, it may also be
 * the literal or fixed address of `host`. */
bool egress_rules_admits(const struct egress_rules *egress_rules, const struct host *host,
                         bool explicit_grant, const struct address *address);

/* Returns the part of a host's name that gives away a secret, and sets `size`, or returns NULL.
 * Masking alone would miss that part, because names are put in lower case, and because a name may
 * be only a piece of a secret such as a URL. A name that a grant spells out gives nothing away. */
const char *egress_rules_find_secret(const struct egress_rules *egress_rules, const char *name,
                                     size_t *size);

/* Returns the gateway's address in the container. Each gateway has a loopback address of its own,
 * and keeps its URL's path, so that links in its pages work. */
struct host egress_rules_gateway_host(const struct egress_rules *egress_rules,
                                      const struct gateway *gateway);
const struct gateway *egress_rules_find_gateway(const struct egress_rules *egress_rules,
                                                const struct host *host);
/* Returns whether `word` is in a list such as " GET HEAD ", in any letter case. */
bool egress_rules_lists(const char *words, const char *word);

struct variable_name {
    char text[sizeof "OUTSEAL_GATEWAY_" + GATEWAY_NAME_BYTES];
};

struct variable_name egress_rules_variable(const struct gateway *gateway);
/* Appends the NAME=VALUE items that lead programs to the proxy and the gateways. */
void egress_rules_variables(const struct egress_rules *egress_rules, struct buffer *variables);
/* Returns whether a NAME=VALUE item looks like one that egress_rules_variables appends. Those items
 * come first in an environment, before the caller's own. */
bool egress_rules_sets(const char *variable);
