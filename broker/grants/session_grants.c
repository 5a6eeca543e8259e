#include "broker/grants/session_grants.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/ref.h"
#include "broker/policy/session_policy.h"

enum {
    DEFAULT_IDLE_MS = 10 * 60 * 1000,
    DEFAULT_LIFETIME_MS = 60 * 60 * 1000,
};

static bool read_port(const char *text, size_t size, uint16_t *port)
{
    unsigned long number = strtoul(text, NULL, 10);
    *port = (uint16_t)number;
    return size > 0 && strspn(text, "0123456789") == size && number <= UINT16_MAX;
}

int session_grants_parse_port(const char *text, struct published_port *port, struct error *err)
{
    const char *colon = strchr(text, ':');
    const char *inner = colon ? colon + 1 : text;
    *port = (struct published_port){0};
    if (read_port(inner, strlen(inner), &port->port) && port->port > 0 &&
        (!colon || read_port(text, (size_t)(colon - text), &port->host_port)))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "'%s' is not a port; write 8000, or 9000:8000 to reach the container's port "
                     "8000 at 127.0.0.1:9000",
                     text);
}

static int add_port(struct grants *grants, const struct policy *policy, const char *text,
                    struct session_terms *terms, struct error *err)
{
    struct published_port port;
    if (session_grants_parse_port(text, &port, err) < 0 ||
        session_policy_check_port(policy, port.port, err) < 0)
        return -1;
    if (terms->port_count == SESSION_MAX_PORTS)
        return error_set(err, ERROR_INVALID, "a session has at most %d ports", SESSION_MAX_PORTS);
    if (port.port == EGRESS_RULES_PORT && egress_rules_need_proxy(&grants->egress_rules))
        return error_set(err, ERROR_INVALID, "the proxy has port %d in the container; use another",
                         EGRESS_RULES_PORT);
    int added = grants_add_described(
        grants, json_pack("{ss si}", "kind", "publish", "port", (int)port.port), err);
    if (added == 0)
        return error_set(err, ERROR_INVALID, "port %u is given twice; keep one", port.port);
    terms->ports[terms->port_count++] = port;
    return added < 0 ? -1 : 0;
}

/* Leaves `ms` as it is if `text` is NULL. */
static int read_time(const char *flag, const char *text, uint64_t *ms, struct error *err)
{
    if (text && units_parse_time(text, ms, err) < 0)
        return error_wrap(err, "%s", flag);
    return *ms > 0 ? 0 : error_set(err, ERROR_INVALID, "%s must be more than 0", flag);
}

int session_grants_add(struct grants *grants, const struct policy *policy,
                       const struct session_request *request, struct session_terms *terms,
                       struct error *err)
{
    struct session_bounds most;
    if (session_policy_bounds(policy, &most, err) < 0)
        return -1;
    terms->most_sessions = most.count;
    terms->idle_ms = DEFAULT_IDLE_MS;
    terms->lifetime_ms =
        most.lifetime_ms < DEFAULT_LIFETIME_MS ? most.lifetime_ms : DEFAULT_LIFETIME_MS;
    if (read_time("--idle", request->idle, &terms->idle_ms, err) < 0 ||
        read_time("--lifetime", request->lifetime, &terms->lifetime_ms, err) < 0)
        return -1;
    if (terms->lifetime_ms > most.lifetime_ms)
        return error_set(
            err, ERROR_DENIED, "--lifetime is over the maximum; ask for %s or less%s",
            units_time(most.lifetime_ms).text,
            most.count == UINT64_MAX
                ? ""
                : ", or have the operator raise grants.sessions.lifetime in " POLICY_FILE);
    if (grants_add_described(grants, json_pack("{ss}", "kind", "session"), err) < 0)
        return -1;
    for (const char *text = NULL; (text = buffer_next_item(&request->publish, text));)
        if (add_port(grants, policy, text, terms, err) < 0)
            return error_wrap(err, "--publish");
    return 0;
}

static int read_host(const json_t *grant, struct host *host, struct error *err)
{
    const char *name = value_text(grant, "host");
    struct host_text text;
    snprintf(text.text, sizeof text.text, strchr(name, ':') ? "[%s]:%u" : "%s:%u", name,
             (unsigned)value_number(grant, "port"));
    return host_parse_grant(text.text, host, err);
}

static bool is_read_only(const json_t *grants, const struct host *host)
{
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        struct host granted;
        if (strcmp(value_text(grant, "kind"), "read_host") == 0 &&
            read_host(grant, &granted, &(struct error){0}) == 0 && host_covers(&granted, host))
            return true;
    }
    return false;
}

static int check_host(const struct policy *policy, const json_t *grants, const json_t *grant,
                      struct error *err)
{
    struct host host;
    if (read_host(grant, &host, err) < 0)
        return -1;
    const char *kind = value_text(grant, "kind");
    if (strcmp(kind, "host_secret") == 0)
        return policy_check_host_secret(policy, value_text(grant, "name"), &host,
                                        is_read_only(grants, &host), err);
    return strcmp(kind, "read_host") == 0 ? policy_check_read_host(policy, &host, err)
                                          : policy_check_host(policy, &host, err);
}

/* A token that reaches a gateway only through "*" gets neither its credential nor its methods. */
static int check_gateway(const struct policy *policy, const json_t *grant, struct error *err)
{
    struct url url;
    if (url_parse_prefix(value_text(grant, "url"), &url, err) < 0 ||
        policy_check_gateway(policy, &url, err) < 0)
        return -1;
    bool is_plain = json_is_null(json_object_get(grant, "credential")) &&
                    json_array_size(json_object_get(grant, "methods")) == 2 &&
                    json_array_size(json_object_get(grant, "headers")) == 0;
    if (is_plain || policy_find_gateway(policy, &url))
        return 0;
    return error_set(err, ERROR_DENIED,
                     POLICY_FILE " does not allow the settings of the gateway %s; list its URL "
                                 "under the caller's grants.gateways",
                     value_text(grant, "url"));
}

static int check_grant(const struct policy *policy, const json_t *grants, const json_t *grant,
                       struct error *err)
{
    const char *kind = value_text(grant, "kind");
    struct url url;
    if (strcmp(kind, "host") == 0 || strcmp(kind, "read_host") == 0 ||
        strcmp(kind, "host_secret") == 0)
        return check_host(policy, grants, grant, err);
    if (strcmp(kind, "gateway") == 0)
        return check_gateway(policy, grant, err);
    if (strcmp(kind, "url") == 0)
        return url_parse(value_text(grant, "url"), &url, err) < 0
                   ? -1
                   : policy_check_url(policy, &url, err);
    if (strcmp(kind, "mount") == 0)
        return policy_check_mount_name(policy, value_text(grant, "path"), err) < 0
                   ? -1
                   : policy_check_mount(policy, value_text(grant, "source"), err);
    if (strcmp(kind, "secret") == 0)
        return policy_check_secret(policy, value_text(grant, "name"), err);
    if (strcmp(kind, "writable_root") == 0)
        return policy_check_writable_root(policy, err);
    if (strcmp(kind, "publish") == 0)
        return session_policy_check_port(policy, value_number(grant, "port"), err);
    if (strcmp(kind, "session") == 0)
        return session_policy_bounds(policy, &(struct session_bounds){0}, err);
    return error_set(err, ERROR_DENIED, "its kind, '%s', is unknown; upgrade Outseal", kind);
}

static bool is_among(const json_t *grant, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(grant, json_array_get(list, i)))
            return true;
    return false;
}

int session_grants_check(const struct broker *broker, const struct policy *policy,
                         const struct grant_request *of_operator, const char *id,
                         struct entry *start, struct error *err)
{
    OWNED(grants_free) struct grants given = {0};
    if (ref_resolve(broker, id, start, err) < 0 ||
        grants_add(&given, broker, &(struct policy){.root = policy->root}, of_operator, err) < 0)
        return -1;
    const json_t *grants = json_object_get(start->request, "grants");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        if (!is_among(grant, given.described) && !json_object_get(grant, "canary") &&
            check_grant(policy, grants, grant, err) < 0)
            return error_wrap(err, "a grant of the session");
    }
    return 0;
}
