/* Declares the functions that grants.c calls for each kind of grant. A function that adds a grant
 * takes the text of one flag, checks it against the policy, and describes it. */
#pragma once

#include "broker/grants/grants.h"

struct grant_context {
    struct grants *grants;
    const struct broker *broker;
    const struct policy *policy;
};

int host_grants_add_open(const struct grant_context *context, const char *text, struct error *err);
int host_grants_add_read_only(const struct grant_context *context, const char *text,
                              struct error *err);
/* Makes the proxy read the requests for a host. */
int host_grants_decrypt(struct egress_rules *egress_rules, const struct host *host,
                        struct error *err);
/* Checks the hosts of all the flags together, once the last has been added. */
int host_grants_check(const struct egress_rules *egress_rules, struct error *err);

int gateway_grants_add(const struct grant_context *context, const char *text, struct error *err);

/* Add a request's read-only hosts first, because they decide what the policy must allow. */
int secret_grants_add(const struct grant_context *context, const char *text, struct error *err);
/* Reads a variable from the broker's environment, and adds its value to the list of values to
 * mask. Returns the value, or NULL. */
const char *secret_grants_read(const char *name, struct buffer *masked, struct error *err);
