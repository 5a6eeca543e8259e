#include "net/egress/rules.h"

#include <ctype.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/secret_mask.h"

#define PROXY_URL "http://127.0.0.1:3128"
#define GATEWAY_PREFIX "OUTSEAL_GATEWAY_"

_Static_assert(EGRESS_RULES_PORT == 3128, "PROXY_URL spells it");

static const char *const proxy_variables[] = {
    "HTTP_PROXY=" PROXY_URL,  "http_proxy=" PROXY_URL, "HTTPS_PROXY=" PROXY_URL,
    "https_proxy=" PROXY_URL, "NODE_USE_ENV_PROXY=1",
};
/* Few programs can be told of one more authority, so most get a whole bundle. */
static const char *const trust_variables[] = {
    "SSL_CERT_FILE=" EGRESS_TRUST_BUNDLE,
    "AWS_CA_BUNDLE=" EGRESS_TRUST_BUNDLE,
    "CARGO_HTTP_CAINFO=" EGRESS_TRUST_BUNDLE,
    "CONDA_SSL_VERIFY=" EGRESS_TRUST_BUNDLE,
    "CURL_CA_BUNDLE=" EGRESS_TRUST_BUNDLE,
    "DENO_CERT=" EGRESS_TRUST_BUNDLE,
    "GIT_SSL_CAINFO=" EGRESS_TRUST_BUNDLE,
    "NODE_EXTRA_CA_CERTS=" EGRESS_TRUST_BUNDLE,
    "PIP_CERT=" EGRESS_TRUST_BUNDLE,
    "REQUESTS_CA_BUNDLE=" EGRESS_TRUST_BUNDLE,
    "APT_CONFIG=" EGRESS_TRUST_PATH "/apt.conf",
    "SYSTEM_WGETRC=" EGRESS_TRUST_PATH "/wgetrc",
    /* Images and users often set JAVA_TOOL_OPTIONS, and one would replace the other. */
    "_JAVA_OPTIONS=-Djavax.net.ssl.trustStore=" EGRESS_TRUST_PATH "/java.jks",
};
/* Every `npm install` would post an audit, whose refusal would advise giving up --read-host. */
static const struct host npm_registry = {.name = "registry.npmjs.org", .port = PORT_HTTPS};
static const char no_npm_audit[] = "NPM_CONFIG_AUDIT=false";
static const char *const bypass_names[] = {"NO_PROXY=", "no_proxy="};

/* These are the offsets of the buffers in struct egress_rules. */
static const size_t buffer_offsets[] = {
    offsetof(struct egress_rules, hosts),
    offsetof(struct egress_rules, decrypted_hosts),
    offsetof(struct egress_rules, read_hosts),
    offsetof(struct egress_rules, host_secrets),
    offsetof(struct egress_rules, gateways),
    offsetof(struct egress_rules, fixed_addresses),
    offsetof(struct egress_rules, secrets),
    offsetof(struct egress_rules, credentials),
    offsetof(struct egress_rules, redirect_prefixes),
};

static struct buffer *buffer_at(const struct egress_rules *egress_rules, size_t index)
{
    return (struct buffer *)((const char *)egress_rules + buffer_offsets[index]);
}

void egress_rules_free(struct egress_rules *egress_rules)
{
    for (size_t i = 0; i < COUNT_OF(buffer_offsets); i++)
        buffer_free(buffer_at(egress_rules, i));
}

bool egress_rules_need_proxy(const struct egress_rules *egress_rules)
{
    return egress_rules->hosts.size > 0 || egress_rules->decrypted_hosts.size > 0 ||
           egress_rules->gateways.size > 0;
}

bool egress_rules_reach(const struct egress_rules *egress_rules, const struct host *host)
{
    return hosts_cover(&egress_rules->hosts, host) ||
           hosts_cover(&egress_rules->decrypted_hosts, host);
}

void egress_rules_list_hosts(const struct egress_rules *egress_rules, struct buffer *hosts)
{
    buffer_append(hosts, egress_rules->hosts.data, egress_rules->hosts.size);
    buffer_append(hosts, egress_rules->decrypted_hosts.data, egress_rules->decrypted_hosts.size);
}

static bool grants_name(const struct egress_rules *egress_rules, const char *name)
{
    const struct buffer *const lists[] = {&egress_rules->hosts, &egress_rules->decrypted_hosts};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        BUFFER_EACH (const struct host, host, lists[i])
            if (strcmp(host->name, name) == 0)
                return true;
    return false;
}

void egress_rules_encode(const struct egress_rules *egress_rules, struct buffer *to)
{
    for (size_t i = 0; i < COUNT_OF(buffer_offsets); i++)
        buffer_append_sized(to, buffer_at(egress_rules, i));
    buffer_append_number(to, egress_rules->redirects_anywhere, 1);
}

bool egress_rules_decode(struct cursor *from, struct egress_rules *egress_rules)
{
    for (size_t i = 0; i < COUNT_OF(buffer_offsets); i++)
        cursor_sized(from, buffer_at(egress_rules, i));
    egress_rules->redirects_anywhere = cursor_number(from, 1);
    return !from->failed;
}

const struct fixed_address *egress_rules_find_fixed_address(const struct egress_rules *egress_rules,
                                                            const struct host *host)
{
    BUFFER_EACH (const struct fixed_address, fixed, &egress_rules->fixed_addresses)
        if (strcmp(fixed->name, host->name) == 0)
            return fixed;
    return NULL;
}

bool egress_rules_admits(const struct egress_rules *egress_rules, const struct host *host,
                         bool explicit_grant, const struct address *address)
{
    const struct fixed_address *fixed = egress_rules_find_fixed_address(egress_rules, host);
    struct host literal = host_of_address(address, host->port);
    bool would_widen = hosts_cover(&egress_rules->read_hosts, &literal) &&
                       !hosts_cover(&egress_rules->read_hosts, host);
    return address_scope(address) == ADDRESS_PUBLIC ||
           (egress_rules_reach(egress_rules, &literal) && !would_widen) ||
           (explicit_grant &&
            (host_equal(host, &literal) || (fixed && address_equal(&fixed->address, address))));
}

static bool is_spelled_out(const struct egress_rules *egress_rules, const char *name)
{
    BUFFER_EACH (const struct gateway, gateway, &egress_rules->gateways)
        if (strcmp(gateway->url.host.name, name) == 0)
            return true;
    return grants_name(egress_rules, name);
}

const char *egress_rules_find_secret(const struct egress_rules *egress_rules, const char *name,
                                     size_t *size)
{
    size_t length = strlen(name);
    size_t start = length;
    size_t end = 0;
    for (const char *secret = NULL; (secret = buffer_next_item(&egress_rules->secrets, secret));) {
        if (length >= MASK_MIN_BYTES && strcasestr(secret, name)) {
            start = 0;
            end = length;
        }
        for (const char *at = name; (at = strcasestr(at, secret)); at++) {
            size_t offset = (size_t)(at - name);
            start = offset < start ? offset : start;
            end = offset + strlen(secret) > end ? offset + strlen(secret) : end;
        }
    }
    if (end == 0 || is_spelled_out(egress_rules, name))
        return NULL;
    *size = end - start;
    return name + start;
}

struct host egress_rules_gateway_host(const struct egress_rules *egress_rules,
                                      const struct gateway *gateway)
{
    struct address address;
    address_parse("127.128.0.1", &address);
    address.bytes[15] += (uint8_t)(gateway - (const struct gateway *)egress_rules->gateways.data);
    return host_of_address(&address, EGRESS_RULES_PORT);
}

const struct gateway *egress_rules_find_gateway(const struct egress_rules *egress_rules,
                                                const struct host *host)
{
    BUFFER_EACH (const struct gateway, gateway, &egress_rules->gateways) {
        struct host own = egress_rules_gateway_host(egress_rules, gateway);
        if (host_equal(&own, host))
            return gateway;
    }
    return NULL;
}

bool egress_rules_lists(const char *words, const char *word)
{
    size_t size = strlen(word);
    for (const char *at = strchr(words, ' '); at; at = strchr(at + 1, ' '))
        if (size > 0 && strncasecmp(at + 1, word, size) == 0 && at[size + 1] == ' ')
            return true;
    return false;
}

/* The code reaches its own servers directly, unless a grant uses the same name for the host
 * machine. */
static void list_bypassed(const struct egress_rules *egress_rules, struct buffer *list)
{
    static const char *const own[] = {"localhost", "127.0.0.1", "::1"};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (!grants_name(egress_rules, own[i]))
            buffer_printf(list, "%s%s", list->size > 0 ? "," : "", own[i]);
    BUFFER_EACH (const struct gateway, gateway, &egress_rules->gateways)
        buffer_printf(list, "%s%s", list->size > 0 ? "," : "",
                      egress_rules_gateway_host(egress_rules, gateway).name);
}

struct variable_name egress_rules_variable(const struct gateway *gateway)
{
    struct variable_name name;
    snprintf(name.text, sizeof name.text, GATEWAY_PREFIX "%s", gateway->name);
    for (char *at = name.text; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    return name;
}

void egress_rules_variables(const struct egress_rules *egress_rules, struct buffer *variables)
{
    if (!egress_rules_need_proxy(egress_rules))
        return;
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        buffer_append_item(variables, proxy_variables[i]);
    for (size_t i = 0; egress_rules->decrypted_hosts.size > 0 && i < COUNT_OF(trust_variables); i++)
        buffer_append_item(variables, trust_variables[i]);
    if (hosts_cover(&egress_rules->read_hosts, &npm_registry))
        buffer_append_item(variables, no_npm_audit);
    OWNED_BUFFER list = {0};
    list_bypassed(egress_rules, &list);
    variables->failed |= list.failed;
    for (size_t i = 0; i < COUNT_OF(bypass_names); i++) {
        buffer_printf(variables, "%s", bypass_names[i]);
        buffer_append_item(variables, buffer_text(&list));
    }
    BUFFER_EACH (const struct gateway, gateway, &egress_rules->gateways) {
        struct host host = egress_rules_gateway_host(egress_rules, gateway);
        buffer_printf(variables, "%s=http://%s%.*s", egress_rules_variable(gateway).text,
                      host_format(&host).text, (int)url_stem_size(&gateway->url),
                      gateway->url.target);
        buffer_append_item(variables, "");
    }
}

bool egress_rules_sets(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        if (strcmp(variable, proxy_variables[i]) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(trust_variables); i++)
        if (strcmp(variable, trust_variables[i]) == 0)
            return true;
    return strcmp(variable, no_npm_audit) == 0 ||
           strncasecmp(variable, bypass_names[0], strlen(bypass_names[0])) == 0 ||
           strncmp(variable, GATEWAY_PREFIX, strlen(GATEWAY_PREFIX)) == 0;
}
