/* The holes that one run has asked for: each is read, checked against policy, and described for the
 * receipt before any is opened. No description holds a secret's value, a login or a query. */
#pragma once

#include "broker/policy/policy.h"

/* Lists of strings, as their flags take them. All are borrowed, and zeroed asks for nothing. */
struct grant_request {
    struct buffer hosts;
    struct buffer gateways;
    struct buffer mounts;
    struct buffer secrets;
};

/* Zeroed is none. */
struct grants {
    json_t *described;
    struct egress_rules egress_rules;
    struct buffer mounts;           /* of struct job_mount */
    struct buffer secret_variables; /* a list of NAME=VALUE */
    bool downloads;
    bool in_cluster; /* set it first if the mounts are those of a pod, and not of this machine */
};

void grants_free(struct grants *grants);

int grants_add(struct grants *grants, const struct broker *broker, const struct policy *policy,
               const struct grant_request *request, struct error *err);
/* A drill's own, which policy has no say in. They are marked as such. */
int grants_add_canaries(struct grants *grants, const struct broker *broker,
                        const struct grant_request *request, struct error *err);
int grants_add_url(struct grants *grants, const struct policy *policy, const char *input,
                   const struct url *url, struct error *err);
/* After the last of those. */
int grants_finish(struct grants *grants, const struct policy *policy, struct error *err);

bool grants_use_network(const struct grants *grants);
