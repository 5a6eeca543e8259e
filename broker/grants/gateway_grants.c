/* Adds the gateways of --gateway to a run's grants, each with its settings from the policy. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/grants/grants_private.h"

static int add_credential(const json_t *setting, struct egress_rules *egress_rules,
                          struct gateway *gateway, struct error *err)
{
    const char *name = value_text(setting, "env");
    size_t before = egress_rules->credentials.size;
    if (url_is_insecure(&gateway->url) && !json_is_true(json_object_get(setting, "insecure_http")))
        return error_set(err, ERROR_REFUSED,
                         "its credential would cross the network in the clear; use https://, or "
                         "give the credential \"insecure_http\": true in policy.json");
    if (!secret_grants_read(name, &egress_rules->credentials, err) ||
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

int gateway_grants_add(const struct grant_context *context, const char *text, struct error *err)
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
    return grants_add_described(
        context->grants,
        json_pack("{ss ss ss so so sO?}", "kind", "gateway", "name", gateway.name, "url",
                  url_show(&gateway.url).text, "methods",
                  list_words(gateway.methods, json_pack("[ss]", "GET", "HEAD")), "headers",
                  list_words(gateway.headers, json_array()), "credential",
                  json_object_get(credential, "header")),
        err);
}
