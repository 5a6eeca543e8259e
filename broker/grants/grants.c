#include "broker/grants/grants.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/secret_mask.h"
#include "broker/grants/grants_private.h"
#include "broker/grants/mount.h"

enum {
    MAX_MOUNTS = 64,
    MAX_SECRETS = 64,
    MAX_DESCRIBED_BYTES = 64 * 1024, /* keeps the receipt under its size limit */
};

/* The proxy also masks parts of up to two names for each connection. */
_Static_assert(MAX_SECRETS + EGRESS_RULES_MAX_GATEWAYS + 2 <= MASK_MAX_VALUES,
               "all must be masked");
_Static_assert(2 * MAX_SECRETS <= MASK_MAX_VALUES, "a terminal shows a secret in two forms");

void grants_free(struct grants *grants)
{
    json_decref(grants->described);
    egress_rules_free(&grants->egress_rules);
    buffer_free(&grants->mounts);
    buffer_free(&grants->secret_variables);
}

int grants_add_described(struct grants *grants, json_t *grant, struct error *err)
{
    grants->described = grants->described ?: json_array();
    for (size_t i = 0; i < json_array_size(grants->described); i++) {
        if (json_equal(json_array_get(grants->described, i), grant)) {
            json_decref(grant);
            return 0;
        }
    }
    value_push(&grants->described, grant);
    return grants->described ? 1 : error_memory(err);
}

static int add_mount(const struct grant_context *context, const char *text, struct error *err)
{
    struct host_mount mount = {0};
    bool here = !context->grants->in_cluster;
    if (policy_check_mount_name(context->policy, text, err) < 0 ||
        (here ? mount_find : mount_name)(text, &mount, err) < 0 ||
        policy_check_mount(context->policy, mount.source, err) < 0 ||
        (here && mount_check(&mount, context->broker->store, err) < 0))
        return -1;
    int added =
        grants_add_described(context->grants,
                             json_pack("{ss ss ss sb}", "kind", "mount", "path", mount.target,
                                       "source", mount.source, "hashed", false),
                             err);
    if (added <= 0)
        return added;
    BUFFER_EACH (const struct host_mount, other, &context->grants->mounts)
        if (dir_contains(other->target, mount.target) || dir_contains(mount.target, other->target))
            return error_set(err, ERROR_INVALID, "%s and %s lie one in the other; keep the outer",
                             other->target, mount.target);
    buffer_append(&context->grants->mounts, &mount, sizeof mount);
    return 0;
}

static int add_writable_root(struct grants *grants, const struct policy *policy, struct error *err)
{
    if (policy_check_writable_root(policy, err) < 0)
        return error_wrap(err, "--writable-root");
    grants->writable_root = true;
    return grants_add_described(grants, json_pack("{ss}", "kind", "writable_root"), err) < 0 ? -1
                                                                                             : 0;
}

int grants_add(struct grants *grants, const struct broker *broker, const struct policy *policy,
               const struct grant_request *request, struct error *err)
{
    const struct {
        const char *flag;
        const struct buffer *texts;
        size_t most;
        int (*add)(const struct grant_context *context, const char *text, struct error *err);
    } kinds[] = {
        {"--allow-host", &request->hosts, INIT_MAX_HOSTS, host_grants_add_open},
        {"--read-host", &request->read_hosts, INIT_MAX_HOSTS, host_grants_add_read_only},
        {"--gateway", &request->gateways, EGRESS_RULES_MAX_GATEWAYS, gateway_grants_add},
        {"--mount", &request->mounts, MAX_MOUNTS, add_mount},
        {"--secret", &request->secrets, MAX_SECRETS, secret_grants_add},
    };
    /* A token's holder could use this check to test guesses of the server's variables. */
    if (!policy->token && grant_request_check_secret_names(request, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t count = 0;
        for (const char *text = NULL; (text = buffer_next_item(kinds[i].texts, text));) {
            if (++count > kinds[i].most)
                return error_set(err, ERROR_INVALID, "a run takes %s at most %zu times",
                                 kinds[i].flag, kinds[i].most);
            if (kinds[i].add(
                    &(struct grant_context){.grants = grants, .broker = broker, .policy = policy},
                    text, err) < 0)
                return error_wrap(err, "%s", kinds[i].flag);
        }
    }
    return request->writable_root ? add_writable_root(grants, policy, err) : 0;
}

int grants_add_canaries(struct grants *grants, const struct broker *broker,
                        const struct grant_request *request, struct error *err)
{
    size_t first = json_array_size(grants->described);
    if (grants_add(grants, broker, &(struct policy){0}, request, err) < 0)
        return -1;
    for (size_t i = first; i < json_array_size(grants->described); i++)
        if (json_object_set_new(json_array_get(grants->described, i), "canary", json_true()) < 0)
            return error_memory(err);
    return 0;
}

int grants_add_url(struct grants *grants, const struct policy *policy, const char *input,
                   const struct url *url, struct error *err)
{
    if (policy_check_url(policy, url, err) < 0)
        return -1;
    grants->downloads = true;
    json_t *grant =
        json_pack("{ss ss ss}", "kind", "url", "name", input, "url", url_show(url).text);
    return grants_add_described(grants, grant, err) < 0 ? -1 : 0;
}

int grants_finish(struct grants *grants, const struct policy *policy, struct error *err)
{
    struct egress_rules *egress_rules = &grants->egress_rules;
    grants->described = grants->described ?: json_array();
    if (!grants->described || egress_rules->hosts.failed || egress_rules->gateways.failed ||
        egress_rules->secrets.failed || egress_rules->credentials.failed ||
        egress_rules->host_secrets.failed || grants->mounts.failed ||
        grants->secret_variables.failed)
        return error_memory(err);
    if (host_grants_check(egress_rules, err) < 0)
        return -1;
    if (json_dumpb(grants->described, NULL, 0, JSON_COMPACT) > MAX_DESCRIBED_BYTES)
        return error_set(err, ERROR_INVALID, "the grants are over %s written out; give fewer",
                         units_size(MAX_DESCRIBED_BYTES).text);
    return grants_use_network(grants) ? policy_fill_egress_rules(policy, egress_rules, err) : 0;
}

bool grant_request_has_network(const struct grant_request *request)
{
    return request->hosts.size + request->read_hosts.size + request->gateways.size > 0 ||
           memchr(buffer_text(&request->secrets), '@', request->secrets.size);
}

bool grants_use_network(const struct grants *grants)
{
    return grants->downloads || egress_rules_need_proxy(&grants->egress_rules);
}
