/* Adds the hosts of --allow-host and --read-host to a run's grants. */
#include "broker/grants/grants_private.h"
#include "net/egress/host_sets.h"

int host_grants_add_open(const struct grant_context *context, const char *text, struct error *err)
{
    struct host host;
    if (host_parse_grant(text, &host, err) < 0 ||
        policy_check_host(context->policy, &host, err) < 0)
        return -1;
    buffer_append(&context->grants->egress_rules.hosts, &host, sizeof host);
    return grants_add_described(context->grants,
                                json_pack("{ss ss+ si}", "kind", "host", "host",
                                          host.wildcard ? "*." : "", host.name, "port", host.port),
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

int host_grants_decrypt(struct egress_rules *egress_rules, const struct host *host,
                        struct error *err)
{
    return add_once(&egress_rules->decrypted_hosts, host, err);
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
        host_grants_decrypt(egress_rules, &host, err) < 0)
        return -1;
    return grants_add_described(context->grants,
                                json_pack("{ss ss+ si ss*}", "kind", "read_host", "host",
                                          host.wildcard ? "*." : "", host.name, "port", host.port,
                                          "set", set),
                                err);
}

int host_grants_add_read_only(const struct grant_context *context, const char *text,
                              struct error *err)
{
    const struct host_set *set = host_sets_find(text);
    if (!set)
        return add_one_read_host(context, text, NULL, err);
    for (const char *const *host = set->hosts; *host; host++)
        if (add_one_read_host(context, *host, set->name, err) < 0)
            return error_wrap(err, "%s", set->name);
    return 0;
}

int host_grants_check(const struct egress_rules *egress_rules, struct error *err)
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
