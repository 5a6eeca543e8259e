/* Decides what a run may ask for: its resource limits, its image, and its grants, which are extra
 * access such as a host, a mount or a secret. The store's policy.json binds every caller, and the
 * section of that file for a server's token binds that token further, so a grant must be listed in
 * both. Without the file, the local caller may ask for any grant and a token may ask for none. A
 * check that fails sets ERROR_DENIED, with a message that says what to change. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/core/broker.h"
#include "broker/policy/policy_file.h"

struct policy {
    json_t *root;      /* the parsed file, or NULL if there is none */
    const char *token; /* NULL for the local command line */
    bool in_cluster;   /* The run will be in a cluster, so this host's size is irrelevant. */
};

#define OWNED_POLICY OWNED(policy_free) struct policy

void policy_free(struct policy *policy);
/* Reads the file into a policy in which only `token` and `in_cluster` may be set. */
int policy_load(const struct broker *broker, struct policy *policy, struct error *err);

/* Returns the most that the caller could ask for. Where neither the policy nor `ceiling` sets a
 * maximum, a token or an MCP client gets a built-in maximum, and the store's owner gets the limit's
 * whole range. */
struct limits policy_maximum_limits(const struct policy *policy, const struct limits *ceiling);
/* Gives each limit that is 0 its default, and refuses a limit that is over its maximum. Each
 * nonzero limit in `ceiling` is both a default and a maximum. */
int policy_resolve_limits(const struct policy *policy, const struct limits *ceiling,
                          struct limits *limits, struct error *err);
/* A NULL image means the host image, which has no age. */
int policy_check_image(const struct policy *policy, const struct image *image, struct error *err);
/* Fails with ERROR_REFUSED if the policy sets refuse_sampled and the plan would sample a limit. */
int policy_check_plan(const struct policy *policy, const struct container_plan *plan,
                      struct error *err);
/* Returns the token's own lists of grants, or NULL. */
const json_t *policy_own_grants(const struct policy *policy);
bool policy_forbids_scratch(const struct policy *policy);
uint64_t policy_cache_size(const struct policy *policy);

int policy_check_host(const struct policy *policy, const struct host *host, struct error *err);
/* A host may be read if it is listed under either `hosts` or `read_hosts`. */
int policy_check_read_host(const struct policy *policy, const struct host *host, struct error *err);
/* Checks both that the secret may go to the host, and that the host may be reached. */
int policy_check_host_secret(const struct policy *policy, const char *name, const struct host *host,
                             bool only_reads, struct error *err);
int policy_check_gateway(const struct policy *policy, const struct url *url, struct error *err);
int policy_check_url(const struct policy *policy, const struct url *url, struct error *err);
int policy_check_secret(const struct policy *policy, const char *name, struct error *err);
int policy_check_writable_root(const struct policy *policy, struct error *err);
/* Call policy_check_mount_name before the path is looked up, so that a token learns nothing about
 * the host. Then call policy_check_mount with the canonical path. */
int policy_check_mount_name(const struct policy *policy, const char *path, struct error *err);
int policy_check_mount(const struct policy *policy, const char *canonical, struct error *err);

/* Returns the policy's object with the methods and credential of the nearest listed gateway above
 * `url`, or NULL. A token gets no such object through a "*". */
const json_t *policy_find_gateway(const struct policy *policy, const struct url *url);
/* Adds the policy's fixed addresses, and the URL prefixes to which a download may be redirected, to
 * the egress rules. */
int policy_fill_egress_rules(const struct policy *policy, struct egress_rules *egress_rules,
                             struct error *err);
