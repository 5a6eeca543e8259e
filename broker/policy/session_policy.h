/* Decides whether the policy lets a caller start a session, which is a container that stays alive
 * for many commands, and publish its ports. These rules bind only the callers of a shared server.
 * The store's owner needs no permission, and neither does the owner's `mcp --session`. */
#pragma once

#include "broker/policy/policy.h"

struct session_bounds {
    uint64_t count; /* how many sessions the caller may have at once */
    uint64_t lifetime_ms;
};

/* Fails with ERROR_DENIED if the caller may have no session. */
int session_policy_bounds(const struct policy *policy, struct session_bounds *bounds,
                          struct error *err);
int session_policy_check_port(const struct policy *policy, uint64_t port, struct error *err);
