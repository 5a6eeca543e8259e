#include "broker/grants/grants.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/secret_mask.h"
#include "broker/grants/mount.h"
#include "net/egress/host_sets.h"
#include "net/egress/placeholder.h"

enum {
    MAX_MOUNTS = 64,
    MAX_SECRETS = 64,
    MAX_DESCRIBED_BYTES = 64 * 1024, /* keeps the receipt under its size limit */
};

/* The proxy also masks parts of up to two names for each connection. */
_Static_assert(MAX_SECRETS + EGRESS_RULES_MAX_GATEWAYS + 2 <= MASK_MAX_VALUES,
               "all must be masked");
_Static_assert(2 * MAX_SECRETS <= MASK_MAX_VALUES, "a terminal shows a secret in two forms");

struct grant_context {
    struct grants *grants;
    const struct broker *broker;
    const struct policy *policy;
};

void grants_free(struct grants *grants)
{
    json_decref(grants->described);
    egress_rules_free(&grants->egress_rules);
    buffer_free(&grants->mounts);
    buffer_free(&grants->secret_variables);
}

/* Adds a grant's description, and takes ownership of it. Returns 1, or 0 if the same grant was
 * given before. */
static int describe(struct grants *grants, json_t *grant, struct error *err)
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

static int add_host(const struct grant_context *context, const char *text, struct error *err)
{
    struct host host;
    if (host_parse_grant(text, &host, err) < 0 ||
        policy_check_host(context->policy, &host, err) < 0)
        return -1;
    buffer_append(&context->grants->egress_rules.hosts, &host, sizeof host);
    return describe(context->grants,
                    json_pack("{ss ss+ si}", "kind", "host", "host", host.wildcard ? "*." : "",
                              host.name, "port", host.port),
                    err);
}

static int add_once(struct buffer *hosts, const struct host *host, struct error *err)
{
    BUFFER_EACH (const struct host, other, hosts)
        if (host_equal(other, host))
            return 0;
    buffer_append(hosts, host, sizeof *host);
    return buffer_check(hosts, err);
}

/* `set` is the name that stood for the host, or NULL. */
static int add_one_read_host(const struct grant_context *context, const char *text, const char *set,
                             struct error *err)
{
    struct egress_rules *egress_rules = &context->grants->egress_rules;
    struct host host;
    if (host_parse_grant(text, &host, err) < 0 ||
        policy_check_read_host(context->policy, &host, err) < 0 ||
        add_once(&egress_rules->read_hosts, &host, err) < 0 ||
        add_once(&egress_rules->decrypted_hosts, &host, err) < 0)
        return -1;
    return describe(context->grants,
                    json_pack("{ss ss+ si ss*}", "kind", "read_host", "host",
                              host.wildcard ? "*." : "", host.name, "port", host.port, "set", set),
                    err);
}

static int add_read_host(const struct grant_context *context, const char *text, struct error *err)
{
    const char *const *set = host_sets_find(text);
    if (!set)
        return add_one_read_host(context, text, NULL, err);
    for (; *set; set++)
        if (add_one_read_host(context, *set, text, err) < 0)
            return error_wrap(err, "%s", text);
    return 0;
}

/* Reads a variable from the broker's environment, and adds its value to the list of values to
 * mask. */
static const char *read_secret(const char *name, struct buffer *masked, struct error *err)
{
    const char *value = getenv(name);
    if (!value || !*value)
        error_record(err, ERROR_INVALID,
                     "%s is %s in Outseal's environment; export it with a value", name,
                     value ? "empty" : "not set");
    else if (!mask_add(masked, value))
        error_record(err, ERROR_INVALID,
                     "%s is under %d bytes, too short to mask or to be a secret", name,
                     MASK_MIN_BYTES);
    else
        return value;
    return NULL;
}

static int add_credential(const json_t *setting, struct egress_rules *egress_rules,
                          struct gateway *gateway, struct error *err)
{
    const char *name = value_text(setting, "env");
    size_t before = egress_rules->credentials.size;
    if (url_is_insecure(&gateway->url) && !json_is_true(json_object_get(setting, "insecure_http")))
        return error_set(err, ERROR_REFUSED,
                         "its credential would cross the network in the clear; use https://, or "
                         "give the credential \"insecure_http\": true in policy.json");
    if (!read_secret(name, &egress_rules->credentials, err) ||
        buffer_check(&egress_rules->credentials, err) < 0)
        return error_wrap(err, "its credential");
    int size = snprintf(gateway->credential, sizeof gateway->credential, "%s: %s%s",
                        value_text(setting, "header"), value_text(setting, "prefix"),
                        egress_rules->credentials.data + before);
    if ((size_t)size >= sizeof gateway->credential || strpbrk(gateway->credential, "\r\n"))
        return error_set(err, ERROR_INVALID, "%s cannot be a header; make it one line, under 8 KiB",
                         name);
    return 0;
}

static int read_gateway(const char *text, const struct egress_rules *egress_rules,
                        struct gateway *gateway, struct error *err)
{
    size_t size = 0;
    while (isalnum((uint8_t)text[size]) || text[size] == '_' || text[size] == '-')
        size++;
    if (size == 0 || size > GATEWAY_NAME_BYTES || text[size] != '=')
        return error_set(err, ERROR_INVALID,
                         "write NAME=URL, with a name of up to %d letters, digits, _ and -",
                         GATEWAY_NAME_BYTES);
    memcpy(gateway->name, text, size);
    BUFFER_EACH (const struct gateway, other, &egress_rules->gateways)
        if (strcmp(egress_rules_variable(other).text, egress_rules_variable(gateway).text) == 0)
            return error_set(err, ERROR_INVALID, "two gateways would be $%s; rename one",
                             egress_rules_variable(gateway).text);
    return url_parse_prefix(text + size + 1, &gateway->url, err);
}

static json_t *list_words(const char *words, json_t *list)
{
    for (const char *at = words; *at && *++at; at += strcspn(at, " "))
        value_push(&list, json_stringn(at, strcspn(at, " ")));
    return list;
}

static int add_gateway(const struct grant_context *context, const char *text, struct error *err)
{
    struct egress_rules *egress_rules = &context->grants->egress_rules;
    struct gateway gateway = {0};
    if (read_gateway(text, egress_rules, &gateway, err) < 0 ||
        policy_check_gateway(context->policy, &gateway.url, err) < 0)
        return -1;
    const json_t *settings = policy_find_gateway(context->policy, &gateway.url);
    const json_t *credential = json_object_get(settings, "credential");
    if (policy_file_read_gateway(settings, &gateway, err) < 0 ||
        (credential && add_credential(credential, egress_rules, &gateway, err) < 0))
        return -1;
    buffer_append(&egress_rules->gateways, &gateway, sizeof gateway);
    return describe(context->grants,
                    json_pack("{ss ss ss so so sO?}", "kind", "gateway", "name", gateway.name,
                              "url", url_show(&gateway.url).text, "methods",
                              list_words(gateway.methods, json_pack("[ss]", "GET", "HEAD")),
                              "headers", list_words(gateway.headers, json_array()), "credential",
                              json_object_get(credential, "header")),
                    err);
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
    int added = describe(context->grants,
                         json_pack("{ss ss ss sb}", "kind", "mount", "path", mount.target, "source",
                                   mount.source, "hashed", false),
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

/* With --secret "$NAME", the shell passes the value in place of the name. This check keeps a later
 * error from quoting that value. */
static int check_not_a_value(const char *text, struct error *err)
{
    if (getenv(text))
        return 0;
    for (char **variable = environ; *variable; variable++) {
        size_t size = strcspn(*variable, "=");
        if ((*variable)[size] && strcmp(*variable + size + 1, text) == 0)
            return error_set(err, ERROR_INVALID,
                             "that is the value of %.*s; give the name, with no $", (int)size,
                             *variable);
    }
    return 0;
}

static bool is_granted_as(const struct grants *grants, const char *kind, const char *name)
{
    for (size_t i = 0; i < json_array_size(grants->described); i++) {
        const json_t *grant = json_array_get(grants->described, i);
        if (strcmp(value_text(grant, "kind"), kind) == 0 &&
            strcmp(value_text(grant, "name"), name) == 0)
            return true;
    }
    return false;
}

static int refuse_both_forms(const char *name, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "%s is given both with a host and without; keep the one with the host, "
                     "unless the code needs the value itself",
                     name);
}

static int read_host_secret(struct egress_rules *egress_rules, struct host_secret *secret,
                            struct error *err)
{
    OWNED_BUFFER value = {0};
    size_t count = 0;
    BUFFER_EACH (const struct host_secret, other, &egress_rules->host_secrets)
        count += host_equal(&other->host, &secret->host);
    if (count == EGRESS_RULES_MAX_SECRETS_OF_HOST)
        return error_set(err, ERROR_INVALID, "a host takes at most %zu secrets", count);
    if (!read_secret(secret->name, &value, err) || buffer_check(&value, err) < 0)
        return -1;
    bool is_line = value.size <= sizeof secret->value;
    for (const char *at = value.data; *at; at++)
        is_line &= !iscntrl((uint8_t)*at);
    if (!is_line)
        return error_set(err, ERROR_INVALID,
                         "%s cannot go in a header; make it one line, under 8 KiB", secret->name);
    memcpy(secret->value, value.data, value.size);
    if (!buffer_has_item(&egress_rules->credentials, secret->value))
        buffer_append_item(&egress_rules->credentials, secret->value);
    return 0;
}

/* Read-only hosts have been added before this, so it is known whether the host is one. */
static int add_host_secret(const struct grant_context *context, struct host_secret *secret,
                           struct error *err)
{
    struct grants *grants = context->grants;
    struct egress_rules *egress_rules = &grants->egress_rules;
    bool has_variable = is_granted_as(grants, "host_secret", secret->name);
    bool only_reads = hosts_cover(&egress_rules->read_hosts, &secret->host);
    if (is_granted_as(grants, "secret", secret->name))
        return refuse_both_forms(secret->name, err);
    if (policy_check_host_secret(context->policy, secret->name, &secret->host, only_reads, err) < 0)
        return -1;
    int added = describe(grants,
                         json_pack("{ss ss ss si}", "kind", "host_secret", "name", secret->name,
                                   "host", secret->host.name, "port", secret->host.port),
                         err);
    if (added <= 0)
        return added;
    struct placeholder placeholder;
    if (read_host_secret(egress_rules, secret, err) < 0 ||
        placeholder_make(secret->name, &placeholder, err) < 0)
        return -1;
    buffer_append(&egress_rules->host_secrets, secret, sizeof *secret);
    if (!has_variable)
        buffer_printf(&grants->secret_variables, "%s=%s%c", secret->name, placeholder.text, '\0');
    return add_once(&egress_rules->decrypted_hosts, &secret->host, err);
}

static int add_secret(const struct grant_context *context, const char *text, struct error *err)
{
    struct grants *grants = context->grants;
    struct host_secret secret = {0};
    const char *name = secret.name;
    /* The value may have an @ of its own, so both the whole text and the name are checked. */
    bool checks_value = !context->policy->token;
    if ((checks_value && check_not_a_value(text, err) < 0) ||
        policy_file_read_secret(text, &secret, err) < 0 ||
        (checks_value && check_not_a_value(name, err) < 0))
        return -1;
    if (secret.host.port)
        return add_host_secret(context, &secret, err);
    if (is_granted_as(grants, "host_secret", name))
        return refuse_both_forms(name, err);
    if (policy_check_secret(context->policy, name, err) < 0)
        return -1;
    int added = describe(grants, json_pack("{ss ss}", "kind", "secret", "name", name), err);
    if (added <= 0)
        return added;
    const char *value = read_secret(name, &grants->egress_rules.secrets, err);
    if (!value)
        return -1;
    buffer_printf(&grants->secret_variables, "%s=", name);
    buffer_append_item(&grants->secret_variables, value);
    return 0;
}

static int add_writable_root(struct grants *grants, const struct policy *policy, struct error *err)
{
    if (policy_check_writable_root(policy, err) < 0)
        return error_wrap(err, "--writable-root");
    grants->writable_root = true;
    return describe(grants, json_pack("{ss}", "kind", "writable_root"), err) < 0 ? -1 : 0;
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
        {"--allow-host", &request->hosts, INIT_MAX_HOSTS, add_host},
        {"--read-host", &request->read_hosts, INIT_MAX_HOSTS, add_read_host},
        {"--gateway", &request->gateways, EGRESS_RULES_MAX_GATEWAYS, add_gateway},
        {"--mount", &request->mounts, MAX_MOUNTS, add_mount},
        {"--secret", &request->secrets, MAX_SECRETS, add_secret},
    };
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
    return describe(grants, grant, err) < 0 ? -1 : 0;
}

int grants_add_described(struct grants *grants, json_t *grant, struct error *err)
{
    return describe(grants, grant, err);
}

static int check_hosts(const struct egress_rules *egress_rules, struct error *err)
{
    BUFFER_EACH (const struct host, open, &egress_rules->hosts)
        BUFFER_EACH (const struct host, decrypted, &egress_rules->decrypted_hosts)
            if (host_covers(open, decrypted) || host_covers(decrypted, open))
                return error_set(err, ERROR_INVALID,
                                 "--allow-host %s is never decrypted, and so cannot go with %s for "
                                 "%s, which grants that host itself; keep one of them",
                                 host_format_short(open, PORT_HTTPS).text,
                                 hosts_cover(&egress_rules->read_hosts, decrypted) ? "--read-host"
                                                                                   : "a secret",
                                 host_format_short(decrypted, PORT_HTTPS).text);
    if (egress_rules->hosts.size + egress_rules->decrypted_hosts.size >
        INIT_MAX_HOSTS * sizeof(struct host))
        return error_set(err, ERROR_INVALID, "a run takes at most %d hosts in all", INIT_MAX_HOSTS);
    return 0;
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
    if (check_hosts(egress_rules, err) < 0)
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
