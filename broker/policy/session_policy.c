#include "broker/policy/session_policy.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/core/caller_scope.h"

#define HOUR_MS (UINT64_C(3600) * 1000)

static const struct session_bounds of_owner = {.count = UINT64_MAX,
                                               .lifetime_ms = HOUR_MS * 24 * 30};
static const struct session_bounds of_token = {.count = 100, .lifetime_ms = HOUR_MS};

static bool is_bound(const struct policy *policy)
{
    return policy->token && strcmp(policy->token, CALLER_MCP) != 0;
}

/* Returns the setting of the whole policy for `scope` 0, and the token's own for 1. */
static const json_t *setting(const struct policy *policy, int scope, const char *key)
{
    return json_object_get(
        scope == 0 ? json_object_get(policy->root, "grants") : policy_own_grants(policy), key);
}

/* Returns the lower of two bounds, where 0 means that none was given. */
static uint64_t lower(uint64_t a, uint64_t b)
{
    return a > 0 && (b == 0 || a < b) ? a : b;
}

int session_policy_bounds(const struct policy *policy, struct session_bounds *bounds,
                          struct error *err)
{
    *bounds = of_owner;
    if (!is_bound(policy))
        return 0;
    struct session_bounds listed = {0};
    for (int scope = 0; scope < 2; scope++) {
        const json_t *value = setting(policy, scope, "sessions");
        uint64_t lifetime_ms = 0;
        if (!value || json_is_false(value))
            return error_set(err, ERROR_DENIED,
                             POLICY_FILE " does not allow this token a session; set both "
                                         "grants.sessions and tokens.%s.grants.sessions to true",
                             policy->token);
        if (policy_file_read_age(json_object_get(value, "lifetime"), &lifetime_ms, err) < 0)
            return -1;
        listed.count = lower(listed.count, value_number(value, "count"));
        listed.lifetime_ms = lower(listed.lifetime_ms, lifetime_ms);
    }
    bounds->count = listed.count ?: of_token.count;
    bounds->lifetime_ms = lower(listed.lifetime_ms ?: of_token.lifetime_ms, of_owner.lifetime_ms);
    return 0;
}

static bool covers_port(const json_t *value, uint64_t port)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        if (policy_file_port(item) == port || strcmp(policy_file_item(item), POLICY_ANY) == 0)
            return true;
    }
    return json_is_true(value);
}

int session_policy_check_port(const struct policy *policy, uint64_t port, struct error *err)
{
    if (!is_bound(policy) || (covers_port(setting(policy, 0, "publish"), port) &&
                              covers_port(setting(policy, 1, "publish"), port)))
        return 0;
    return error_set(err, ERROR_DENIED,
                     POLICY_FILE " does not allow this token to publish port %s; list it under "
                                 "both grants.publish and tokens.%s.grants.publish",
                     units_count(port).text, policy->token);
}
