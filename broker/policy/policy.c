#include "broker/policy/policy.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "broker/core/caller_scope.h"
#include "net/egress/host_sets.h"

/* A scope is a part of the policy that applies to the caller: the whole file, and the caller's
 * token. */
enum {
    SCOPE_WHOLE,
    SCOPE_TOKEN,
    SCOPE_COUNT,
};

/* Returns whether an item of a list covers what was asked for. */
typedef bool cover(const char *item, const void *asked);

void policy_free(struct policy *policy)
{
    json_decref(TAKE(policy->root));
}

int policy_load(const struct broker *broker, struct policy *policy, struct error *err)
{
    if (policy_file_load(store_dir(broker->store), &policy->root, err) == 0)
        return 0;
    /* A faulty policy is the operator's mistake, whoever is calling. */
    err->kind = ERROR_REFUSED;
    return error_wrap(err, "%s/" POLICY_FILE, store_path(broker->store));
}

static size_t scope_count(const struct policy *policy)
{
    return policy->token ? SCOPE_COUNT : policy->root ? SCOPE_WHOLE + 1 : 0;
}

/* Returns a scope's object. The result may be NULL, which lists nothing. */
static const json_t *scope_at(const struct policy *policy, size_t index)
{
    const json_t *tokens = json_object_get(policy->root, "tokens");
    return index == SCOPE_WHOLE ? policy->root
                      : json_object_get(tokens, policy->token) ?: json_object_get(tokens, POLICY_ANY);
}

static const json_t *list_at(const struct policy *policy, size_t index, const char *kind)
{
    return json_object_get(json_object_get(scope_at(policy, index), "grants"), kind);
}

/* Sets the limits that one scope names under `key`, which is "default" or "maximum". */
static void read_limits(const struct policy *policy, size_t scope, const char *key,
                        struct limits *limits)
{
    const json_t *both = json_object_get(scope_at(policy, scope), "limits");
    policy_file_read_limits(json_object_get(both, key), limits, &(struct error){0});
}

/* Returns the defaults that the policy names, and 0 for the other limits. */
static struct limits listed_defaults(const struct policy *policy)
{
    struct limits listed = {0};
    for (size_t scope = 0; scope < scope_count(policy); scope++)
        read_limits(policy, scope, "default", &listed);
    return listed;
}

/* Returns the lowest maximum that the policy names for each limit, and 0 where it names none. */
static struct limits listed_maximums(const struct policy *policy)
{
    struct limits lowest = {0};
    for (size_t scope = 0; scope < scope_count(policy); scope++) {
        struct limits listed = {0};
        read_limits(policy, scope, "maximum", &listed);
        for (size_t i = 0; i < LIMIT_COUNT; i++)
            if (listed.of[i] > 0 && (lowest.of[i] == 0 || listed.of[i] < lowest.of[i]))
                lowest.of[i] = listed.of[i];
    }
    return lowest;
}

/* A broker cannot know the size of a cluster's nodes, so there the memory and CPUs are fixed. */
static struct limits built_in_maximums(bool in_cluster)
{
    struct limits most = {{
        [LIMIT_TIMEOUT] = UINT64_C(3600) * 1000,
        [LIMIT_MEMORY] = 8 * GIB,
        [LIMIT_CPUS] = 4000,
        [LIMIT_PIDS] = 4096,
        [LIMIT_OUTBOX_SIZE] = 32 * GIB,
        [LIMIT_LOG_SIZE] = GIB,
    }};
    struct sysinfo host;
    cpu_set_t cpus[8];
    if (!in_cluster && sysinfo(&host) == 0)
        most.of[LIMIT_MEMORY] = (uint64_t)host.totalram * host.mem_unit / 2;
    if (!in_cluster && sched_getaffinity(0, sizeof cpus, cpus) == 0)
        most.of[LIMIT_CPUS] = (uint64_t)CPU_COUNT_S(sizeof cpus, cpus) * 1000;
    return most;
}

/* The socket's caller is the store's owner, who could ask for anything on the command line. */
static bool has_built_in_maximums(const struct policy *policy)
{
    return policy->token && strcmp(policy->token, CALLER_SOCKET) != 0;
}

struct limits policy_maximum_limits(const struct policy *policy, const struct limits *ceiling)
{
    struct limits most = listed_maximums(policy);
    struct limits default_value = listed_defaults(policy);
    struct limits built_in =
        has_built_in_maximums(policy) ? built_in_maximums(policy->in_cluster) : (struct limits){0};
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        if (ceiling->of[i] > 0 && (most.of[i] == 0 || ceiling->of[i] < most.of[i]))
            most.of[i] = ceiling->of[i];
        /* A built-in maximum yields to a larger default that the operator has chosen. */
        if (most.of[i] == 0 && built_in.of[i] > 0)
            most.of[i] =
                default_value.of[i] > built_in.of[i] ? default_value.of[i] : built_in.of[i];
        most.of[i] = most.of[i] ?: limit_rules[i].most;
    }
    return most;
}

static int refuse_limit(const struct policy *policy, const struct limits *ceiling, size_t which,
                        uint64_t asked, uint64_t most, struct error *err)
{
    const struct limit_rule *rule = &limit_rules[which];
    bool by_flag = most == ceiling->of[which];
    bool by_policy = most == listed_maximums(policy).of[which];
    return error_set(
        err, ERROR_DENIED, "--%s %s is over %s; ask for %s or less%s", rule->flag,
        rule->format(asked).text,
        by_flag     ? "what the operator has set"
        : by_policy ? "the maximum in " POLICY_FILE
                    : "the default maximum",
        rule->format(most).text,
        by_flag || by_policy ? "" : ", or have the operator raise limits.maximum in " POLICY_FILE);
}

int policy_resolve_limits(const struct policy *policy, const struct limits *ceiling,
                          struct limits *limits, struct error *err)
{
    struct limits most = policy_maximum_limits(policy, ceiling);
    struct limits listed = listed_defaults(policy);
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        if (limits->of[i] > most.of[i])
            return refuse_limit(policy, ceiling, i, limits->of[i], most.of[i], err);
        uint64_t default_value = ceiling->of[i] ?: listed.of[i] ?: limit_rules[i].default_value;
        limits->of[i] = limits->of[i] ?: default_value < most.of[i] ? default_value : most.of[i];
    }
    return 0;
}

static bool list_covers(const json_t *list, cover *covers, const void *asked)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (covers(policy_file_item(json_array_get(list, i)), asked))
            return true;
    return false;
}

static bool is_any(const char *item)
{
    return strcmp(item, POLICY_ANY) == 0;
}

static bool covers_name(const char *item, const void *name)
{
    return is_any(item) || strcmp(item, name) == 0;
}

static bool covers_image(const char *item, const void *image)
{
    return is_any(item) || (image ? image_is_called(image, item) : image_name_is_host(item));
}

static int check_age(const struct policy *policy, const struct image *image, struct error *err)
{
    uint64_t most = 0;
    if (policy_file_read_age(json_object_get(policy->root, "max_image_age"), &most, err) < 0)
        return -1;
    if (most == 0 || image_age_ms(image) <= most)
        return 0;
    return error_set(
        err, ERROR_DENIED, "the image %s is %s old, and max_image_age in " POLICY_FILE " is %s; %s",
        image->name, units_age(image_age_ms(image)).text, units_age(most).text,
        image->pulled ? "run 'outseal image refresh', or use a newer tag" : "get a newer one");
}

int policy_check_image(const struct policy *policy, const struct image *image, struct error *err)
{
    for (size_t scope = 0; scope < scope_count(policy); scope++) {
        const json_t *images = json_object_get(scope_at(policy, scope), "images");
        if (images && !list_covers(images, covers_image, image))
            return error_set(err, ERROR_DENIED,
                             POLICY_FILE " does not allow the image '%s'; list it under images",
                             image ? image->name : IMAGE_HOST);
    }
    return image ? check_age(policy, image, err) : 0;
}

int policy_check_plan(const struct policy *policy, const struct container_plan *plan,
                      struct error *err)
{
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (plan->enforcement[i] == ENFORCED_SAMPLED &&
            json_is_true(json_object_get(policy->root, "refuse_sampled")))
            return error_set(err, ERROR_REFUSED,
                             "--%s would be sampled here, which " POLICY_FILE " refuses; give "
                             "Outseal a cgroup, as 'outseal doctor' says",
                             limit_rules[i].flag);
    return 0;
}

const json_t *policy_own_grants(const struct policy *policy)
{
    return json_object_get(scope_at(policy, SCOPE_TOKEN), "grants");
}

bool policy_forbids_scratch(const struct policy *policy)
{
    return json_is_true(json_object_get(policy->root, "no_scratch"));
}

uint64_t policy_cache_size(const struct policy *policy)
{
    uint64_t bytes = 8 * GIB;
    policy_file_read_size(json_object_get(policy->root, "cache_size"), &bytes, &(struct error){0});
    return bytes;
}

static int refuse(const struct policy *policy, size_t scope, const char *kind, const char *shown,
                  struct error *err)
{
    if (scope == SCOPE_WHOLE)
        return error_set(err, ERROR_DENIED,
                         POLICY_FILE " does not allow %s; list it under grants.%s", shown, kind);
    return error_set(err, ERROR_DENIED,
                     POLICY_FILE
                     " does not allow %s to this token; list it under tokens.%s.grants.%s",
                     shown, policy->token, kind);
}

static int check(const struct policy *policy, const char *kind, cover *covers, const void *asked,
                 const char *shown, struct error *err)
{
    for (size_t scope = 0; scope < scope_count(policy); scope++)
        if (!list_covers(list_at(policy, scope, kind), covers, asked))
            return refuse(policy, scope, kind, shown, err);
    return 0;
}

/* A host or a URL that a caller asked for. */
struct network_target {
    const struct host *host;
    const struct url *url;
    bool by_star; /* whether "*" covers this target */
};

/* A "*" covers only public addresses, whether the address is given directly or through a name under
 * "addresses". */
static struct network_target target_of(const struct policy *policy, const struct host *host,
                                       const struct url *url)
{
    struct network_target target = {
        .host = host, .url = url, .by_star = !host_is_private_address(host)};
    const char *name;
    const json_t *address;
    json_t *addresses = json_object_get(policy->root, "addresses");
    json_object_foreach (addresses, name, address) {
        struct fixed_address fixed;
        struct host named = {.port = host->port};
        if (policy_file_read_address(name, address, &fixed, &(struct error){0}) < 0)
            continue;
        memcpy(named.name, fixed.name, sizeof named.name);
        target.by_star &=
            !host_covers(host, &named) || address_scope(&fixed.address) == ADDRESS_PUBLIC;
    }
    return target;
}

static bool covers_target(const char *item, const void *asked)
{
    const struct network_target *target = asked;
    struct error ignored;
    struct url listed;
    if (is_any(item))
        return target->by_star;
    if (target->url)
        return url_parse(item, &listed, &ignored) == 0 && url_is_beneath(&listed, target->url);
    return host_parse_grant(item, &listed.host, &ignored) == 0 &&
           host_covers(&listed.host, target->host);
}

static bool covers_path(const char *item, const void *path)
{
    char listed[PATH_MAX];
    if (is_any(item) || (realpath(item, listed) && dir_contains(listed, path)))
        return true;
    /* A pod's path need not be on this machine. */
    size_t size = strlen(item);
    snprintf(listed, sizeof listed, "%.*s", (int)(size - (size > 1 && item[size - 1] == '/')),
             item);
    return listed[0] == '/' && dir_contains(listed, path);
}

int policy_check_host(const struct policy *policy, const struct host *host, struct error *err)
{
    struct network_target target = target_of(policy, host, NULL);
    return check(policy, "hosts", covers_target, &target, host_format_short(host, PORT_HTTPS).text,
                 err);
}

static bool covers_read_target(const char *item, const void *asked)
{
    const struct host_set *set = host_sets_find(item);
    if (!set)
        return covers_target(item, asked);
    for (const char *const *host = set->hosts; *host; host++)
        if (covers_target(*host, asked))
            return true;
    return false;
}

int policy_check_read_host(const struct policy *policy, const struct host *host, struct error *err)
{
    struct network_target target = target_of(policy, host, NULL);
    for (size_t scope = 0; scope < scope_count(policy); scope++)
        if (!list_covers(list_at(policy, scope, "hosts"), covers_target, &target) &&
            !list_covers(list_at(policy, scope, "read_hosts"), covers_read_target, &target))
            return refuse(policy, scope, "read_hosts", host_format_short(host, PORT_HTTPS).text,
                          err);
    return 0;
}

/* Whoever may have a secret's value may also have it added for any host. */
static bool covers_host_secret(const char *item, const void *asked)
{
    const struct host_secret *secret = asked;
    struct host_secret listed = {0};
    return covers_name(item, secret->name) ||
           (policy_file_read_secret(item, &listed, &(struct error){0}) == 0 &&
            strcmp(listed.name, secret->name) == 0 && host_equal(&listed.host, &secret->host));
}

int policy_check_host_secret(const struct policy *policy, const char *name, const struct host *host,
                             bool only_reads, struct error *err)
{
    struct host_secret secret = {.host = *host};
    char shown[sizeof secret.name + sizeof(struct host_text)];
    snprintf(secret.name, sizeof secret.name, "%s", name);
    snprintf(shown, sizeof shown, "%s@%s", secret.name, host_format_short(host, PORT_HTTPS).text);
    if (check(policy, "secrets", covers_host_secret, &secret, shown, err) < 0)
        return -1;
    return (only_reads ? policy_check_read_host : policy_check_host)(policy, host, err);
}

int policy_check_gateway(const struct policy *policy, const struct url *url, struct error *err)
{
    struct network_target target = target_of(policy, &url->host, url);
    return check(policy, "gateways", covers_target, &target, url_show(url).text, err);
}

int policy_check_url(const struct policy *policy, const struct url *url, struct error *err)
{
    struct network_target target = target_of(policy, &url->host, url);
    return check(policy, "urls", covers_target, &target, url_show(url).text, err);
}

int policy_check_secret(const struct policy *policy, const char *name, struct error *err)
{
    return check(policy, "secrets", covers_name, name, name, err);
}

int policy_check_writable_root(const struct policy *policy, struct error *err)
{
    for (size_t scope = 0; scope < scope_count(policy); scope++) {
        if (json_is_true(list_at(policy, scope, "writable_root")))
            continue;
        if (scope == SCOPE_WHOLE && !policy->token)
            return error_set(err, ERROR_DENIED,
                             POLICY_FILE " does not allow it; set grants.writable_root to true");
        return error_set(err, ERROR_DENIED,
                         POLICY_FILE
                         " does not allow it to this token; set both "
                         "grants.writable_root and tokens.%s.grants.writable_root to true",
                         policy->token);
    }
    return 0;
}

int policy_check_mount_name(const struct policy *policy, const char *path, struct error *err)
{
    if (!policy->token || list_covers(list_at(policy, SCOPE_TOKEN, "mounts"), covers_name, path))
        return 0;
    return refuse(policy, SCOPE_TOKEN, "mounts", path, err);
}

int policy_check_mount(const struct policy *policy, const char *canonical, struct error *err)
{
    return check(policy, "mounts", covers_path, canonical, canonical, err);
}

const json_t *policy_find_gateway(const struct policy *policy, const struct url *url)
{
    if (policy->token && !list_covers(list_at(policy, SCOPE_TOKEN, "gateways"), covers_target,
                                      &(struct network_target){.url = url}))
        return NULL;
    const json_t *list = list_at(policy, SCOPE_WHOLE, "gateways");
    const json_t *nearest = NULL;
    size_t depth = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        struct url listed;
        if (json_is_object(item) &&
            url_parse(policy_file_item(item), &listed, &(struct error){0}) == 0 &&
            url_is_beneath(&listed, url) && (!nearest || url_stem_size(&listed) > depth)) {
            nearest = item;
            depth = url_stem_size(&listed);
        }
    }
    return nearest;
}

/* A prefix is allowed if one scope lists it and every scope covers it, which gives the intersection
 * of the scopes. */
static void add_redirect_prefixes(const struct policy *policy, struct egress_rules *egress_rules)
{
    struct error ignored;
    egress_rules->redirects_anywhere = true;
    for (size_t scope = 0; scope < scope_count(policy); scope++) {
        const json_t *list = list_at(policy, scope, "urls");
        egress_rules->redirects_anywhere &= list_covers(list, covers_name, POLICY_ANY);
        for (size_t i = 0; i < json_array_size(list); i++) {
            struct url url;
            if (url_parse(policy_file_item(json_array_get(list, i)), &url, &ignored) == 0 &&
                policy_check_url(policy, &url, &ignored) == 0)
                buffer_append(&egress_rules->redirect_prefixes, &url, sizeof url);
        }
    }
}

int policy_fill_egress_rules(const struct policy *policy, struct egress_rules *egress_rules,
                             struct error *err)
{
    const char *name;
    const json_t *address;
    json_t *addresses = json_object_get(policy->root, "addresses");
    json_object_foreach (addresses, name, address) {
        struct fixed_address fixed;
        if (policy_file_read_address(name, address, &fixed, err) < 0)
            return -1;
        buffer_append(&egress_rules->fixed_addresses, &fixed, sizeof fixed);
    }
    add_redirect_prefixes(policy, egress_rules);
    return buffer_check(&egress_rules->fixed_addresses, err) < 0
               ? -1
               : buffer_check(&egress_rules->redirect_prefixes, err);
}
