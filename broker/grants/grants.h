/* Parses the grants that a run asks for, checks them against the policy, and describes them for the
 * run's signed record. A grant gives a run more than the default: a host, a read-only host, a
 * gateway (limited HTTP access beneath one URL), a mount, a secret, an input from a URL or a
 * writable image. Nothing is opened here, and no description holds a secret's value, a login or a
 * URL's query. */
#pragma once

#include "broker/policy/policy.h"

/* Each buffer is a borrowed list of strings, written as the flag takes them. Zeroed, the request
 * asks for nothing. */
struct grant_request {
    struct buffer hosts;
    struct buffer read_hosts;
    struct buffer gateways;
    struct buffer mounts;
    struct buffer secrets;
    bool writable_root;
};

/* The grants that a run has been given. Zeroed, it has none. */
struct grants {
    json_t *described;
    struct egress_rules egress_rules;
    struct buffer mounts;           /* of struct host_mount */
    struct buffer secret_variables; /* a list of NAME=VALUE, where a value may be a placeholder */
    bool downloads;
    bool writable_root;
    /* Set this before adding grants, if a mount is a path in a pod and not on this machine. */
    bool in_cluster;
};

void grants_free(struct grants *grants);

int grants_add(struct grants *grants, const struct broker *broker, const struct policy *policy,
               const struct grant_request *request, struct error *err);
/* Adds the grants that a drill needs for its canaries. The policy does not apply to them, and the
 * receipt marks them. */
int grants_add_canaries(struct grants *grants, const struct broker *broker,
                        const struct grant_request *request, struct error *err);
int grants_add_url(struct grants *grants, const struct policy *policy, const char *input,
                   const struct url *url, struct error *err);
/* Adds a grant that needs nothing but its description, and takes ownership of that. Returns 1, or 0
 * if the same grant was given before. */
int grants_add_described(struct grants *grants, json_t *grant, struct error *err);
/* Call this after the last grant has been added. */
int grants_finish(struct grants *grants, const struct policy *policy, struct error *err);

/* With --secret "$NAME", the shell passes the value in place of the name. This fails if that has
 * happened, as far as this process's environment shows, so that no other error quotes the value. */
int grant_request_check_secret_names(const struct grant_request *request, struct error *err);
/* Returns whether the request names any host or gateway. */
bool grant_request_has_network(const struct grant_request *request);
bool grants_use_network(const struct grants *grants);
