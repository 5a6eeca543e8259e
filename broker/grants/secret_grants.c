/* Adds the secrets of --secret to a run's grants. With NAME alone, the code gets the value. With
 * NAME@HOST, the code gets a placeholder, and only the proxy gets the value. */
#include <ctype.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/secret_mask.h"
#include "broker/grants/grants_private.h"
#include "net/egress/placeholder.h"

const char *secret_grants_read(const char *name, struct buffer *masked, struct error *err)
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

/* Returns the NAME=VALUE item of the environment whose value is the first `size` bytes of `text`,
 * or NULL. It also returns NULL if those bytes are the name of a variable. */
static const char *find_by_value(const char *text, size_t size)
{
    const char *found = NULL;
    for (char **variable = environ; *variable && size > 0; variable++) {
        const char *value = strchr(*variable, '=');
        if (strncmp(*variable, text, size) == 0 && value == *variable + size)
            return NULL;
        if (!found && value && strlen(value + 1) == size && strncmp(value + 1, text, size) == 0)
            found = *variable;
    }
    return found;
}

int grant_request_check_secret_names(const struct grant_request *request, struct error *err)
{
    for (const char *text = NULL; (text = buffer_next_item(&request->secrets, text));) {
        /* The value may have an @ of its own, so the text is tried with its host and without. */
        const char *sign = strrchr(text, '@');
        const char *variable = find_by_value(text, strlen(text));
        if (!variable && sign)
            variable = find_by_value(text, (size_t)(sign - text));
        if (variable)
            return error_set(err, ERROR_INVALID,
                             "--secret: that is the value of %.*s; give the name, with no $",
                             (int)strcspn(variable, "="), variable);
        variable = sign ? find_by_value(sign + 1, strlen(sign + 1)) : NULL;
        if (variable && strncmp(variable, text, (size_t)(sign - text)) == 0 &&
            variable[sign - text] == '=')
            return error_set(err, ERROR_INVALID,
                             "--secret: what follows the @ is the value of %.*s; give a host there",
                             (int)(sign - text), text);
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
    if (!secret_grants_read(secret->name, &value, err) || buffer_check(&value, err) < 0)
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
    int added =
        grants_add_described(grants,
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
    return host_grants_decrypt(egress_rules, &secret->host, err);
}

int secret_grants_add(const struct grant_context *context, const char *text, struct error *err)
{
    struct grants *grants = context->grants;
    struct host_secret secret = {0};
    const char *name = secret.name;
    if (policy_file_read_secret(text, &secret, err) < 0)
        return -1;
    if (secret.host.port)
        return add_host_secret(context, &secret, err);
    if (is_granted_as(grants, "host_secret", name))
        return refuse_both_forms(name, err);
    if (policy_check_secret(context->policy, name, err) < 0)
        return -1;
    int added =
        grants_add_described(grants, json_pack("{ss ss}", "kind", "secret", "name", name), err);
    if (added <= 0)
        return added;
    const char *value = secret_grants_read(name, &grants->egress_rules.secrets, err);
    if (!value)
        return -1;
    buffer_printf(&grants->secret_variables, "%s=", name);
    buffer_append_item(&grants->secret_variables, value);
    return 0;
}
