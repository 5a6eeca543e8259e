/* What a caller may ask for. The store's policy.json binds everyone, and a token's part of it binds
 * that token further. A grant must be listed in each. With no file, the local caller may ask for
 * any grant, and a token for none. Each check fails with ERROR_DENIED, and names the cure. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/core/broker.h"
#include "broker/policy/policy_file.h"

struct policy {
    json_t *root;      /* or NULL */
    const char *token; /* NULL for the local command line */
    bool in_cluster;   /* the run is to be in a cluster, so this host's size says nothing */
};

#define OWNED_POLICY OWNED(policy_free) struct policy

void policy_free(struct policy *policy);
/* Takes a policy that is zeroed but for its token. */
int policy_load(const struct broker *broker, struct policy *policy, struct error *err);

/* The most that the caller could ask for. Where neither the policy nor `ceiling` sets a maximum, a
 * token or a model gets a built-in one, and the store's owner gets the limit's whole range. */
struct limits policy_maximum_limits(const struct policy *policy, const struct limits *ceiling);
/* Gives each limit that is 0 its default, and refuses one that is over its maximum. What is not 0
 * in `ceiling` is both a default and a maximum. */
int policy_settle_limits(const struct policy *policy, const struct limits *ceiling,
                         struct limits *limits, struct error *err);
/* NULL is the host's, which has no age. */
int policy_check_image(const struct policy *policy, const struct image *image, struct error *err);
int policy_check_plan(const struct policy *policy, const struct plan *plan, struct error *err);
const json_t *policy_own_grants(const struct policy *policy); /* a token's lists, or NULL */
bool policy_forbids_scratch(const struct policy *policy);
uint64_t policy_cache_size(const struct policy *policy);

int policy_check_host(const struct policy *policy, const struct host *host, struct error *err);
int policy_check_gateway(const struct policy *policy, const struct url *url, struct error *err);
int policy_check_url(const struct policy *policy, const struct url *url, struct error *err);
int policy_check_secret(const struct policy *policy, const char *name, struct error *err);
/* The first comes before the path is looked at, so that a token learns nothing of the host. */
int policy_check_mount_name(const struct policy *policy, const char *path, struct error *err);
int policy_check_mount(const struct policy *policy, const char *canonical, struct error *err);

/* The object that sets methods and a credential for the nearest URL above this one, or NULL. A
 * token gets none by a star. */
const json_t *policy_find_gateway(const struct policy *policy, const struct url *url);
/* Sets the egress rules's pins and fences. */
int policy_fill_egress_rules(const struct policy *policy, struct egress_rules *egress_rules,
                             struct error *err);
