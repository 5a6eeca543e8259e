#include "broker/core/caller_scope.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/core/idempotency.h"

struct caller_label caller_label(const struct caller *caller)
{
    struct caller_label label = {"local"};
    if (caller && !caller->local)
        snprintf(label.text, sizeof label.text, "%s%s", caller->presented ? "token:" : "",
                 caller->token.name);
    return label;
}

void caller_add_to_request(const struct broker *broker, const struct entry *entry, json_t **request)
{
    if (broker->caller || entry->kind == ENTRY_RUN)
        value_set(request, "caller", json_string(caller_label(broker->caller).text));
    if (caller_prefix(broker) && !entry->channel[0])
        value_set(request, "scope", json_string(caller_prefix(broker)));
    if (broker->reserved_id && broker->reserved_id->keyed)
        value_set(request, IDEMPOTENCY_FIELD, value_from_digest(&broker->reserved_id->fingerprint));
}

const char *caller_prefix(const struct broker *broker)
{
    return broker->caller && broker->caller->token.prefix[0] ? broker->caller->token.prefix : NULL;
}

bool caller_sees_channel(const struct broker *broker, const char *channel)
{
    return !caller_prefix(broker) || dir_contains(caller_prefix(broker), channel);
}

/* The channels and scopes that an imported entry names belong to another store, so no prefix
 * matches them. */
bool caller_sees(const struct broker *broker, const struct entry *entry)
{
    const char *scope = entry->channel[0] ? entry->channel : value_text(entry->request, "scope");
    return !caller_prefix(broker) || (!entry->imported && caller_sees_channel(broker, scope));
}

bool caller_sees_link(const struct broker *broker, const struct entry_link *link)
{
    OWNED_ENTRY entry = {0};
    return !caller_prefix(broker) || !entry_link_is_set(link) ||
           (broker_read_record(broker, &link->digest, &entry, &(struct error){0}) == 0 &&
            caller_sees(broker, &entry));
}

bool caller_sees_values(const struct broker *broker, const struct entry *run,
                        enum variable_setter setter)
{
    const struct caller *caller = broker->caller;
    /* Only the user who runs a server, and root, can use its socket without a token. */
    if (!caller || caller->local ||
        (!caller->presented && strcmp(caller->token.name, CALLER_SOCKET) == 0))
        return true;
    /* A token's name can be reused after a revocation, so the token must also be older than the
     * run. */
    return setter == SETTER_CALLER && !run->imported &&
           strcmp(value_text(run->request, "caller"), caller_label(caller).text) == 0 &&
           strcmp(caller->token.created.text, run->started.text) <= 0;
}

int caller_check_channel(const struct broker *broker, const char *channel, struct error *err)
{
    if (caller_sees_channel(broker, channel))
        return 0;
    return error_set(err, ERROR_NOT_FOUND,
                     "there is no such channel for this caller; use '%s', or a name beneath '%s/'",
                     caller_prefix(broker), caller_prefix(broker));
}

struct digest_text caller_name_link(const struct broker *broker, const struct entry_link *link)
{
    struct digest_text name = digest_name(&link->digest);
    if (caller_sees_link(broker, link))
        snprintf(name.text, sizeof name.text, "%s", link->id);
    return name;
}
