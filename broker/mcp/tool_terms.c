#include "broker/mcp/tool_terms.h"

#include <stdio.h>
#include <string.h>

#include "broker/grants/environment.h"
#include "broker/mcp/answer_deadline.h"
#include "net/egress/rules.h"

int tool_terms_check_inputs(const struct run_request *terms, struct error *err)
{
    static const char *const taken[] = {"main.py", "main.sh", "code", ".cell.py", ".cell-runner"};
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (environment_find(terms->inputs, taken[i]))
            return error_set(
                err, ERROR_INVALID,
                "/inbox/%s is where the model's code goes; give the input another name", taken[i]);
    return 0;
}

bool tool_terms_keep_home(const struct mcp_call *call, const struct policy *policy)
{
    return call->terms->home && call->terms->scratch && !policy_forbids_scratch(policy);
}

static void describe_secret(const char *grant, struct buffer *to)
{
    const char *sign = strchr(grant, '@');
    if (sign)
        buffer_printf(to, " It can reach %s, where $%.*s works as a key in HTTPS requests.",
                      sign + 1, (int)(sign - grant), grant);
    else
        buffer_printf(to, " It has the secret $%s.", grant);
}

void tool_terms_describe(const struct mcp_call *call, const struct policy *policy,
                         const struct limits *limits, struct buffer *to)
{
    const struct run_request *terms = call->terms;
    const struct grant_request *grants = &terms->grants;
    bool has_scratch = terms->scratch && !policy_forbids_scratch(policy);
    if (call->sessions)
        buffer_printf(to, !has_scratch ? " $HOME and /tmp are read-only."
                          : terms->home
                              ? " $HOME is kept too, with what pip, npm -g, go, cargo and the like "
                                "install there. /tmp lasts only as long as the session."
                              : " $HOME and /tmp last only as long as the session.");
    else if (tool_terms_keep_home(call, policy))
        buffer_printf(to, " $HOME is kept too, with what pip, npm -g, go, cargo and the like "
                          "install there, but /tmp is not.");
    else
        buffer_printf(to, " $HOME and /tmp are not kept.");
    if (grants->writable_root)
        buffer_printf(to, " It runs as root, and its changes to the system, such as packages from "
                          "apt-get, are kept.");
    else
        buffer_printf(to, " The system's folders are read-only.");
    buffer_printf(to,
                  call->sessions ? " A call gets %s, and the whole session has %s of memory."
                                 : " A run gets %s and %s of memory.",
                  units_time(answer_deadline_timeout(call, limits)).text,
                  units_size(limits->of[LIMIT_MEMORY]).text);
    if (!grant_request_has_network(grants))
        buffer_printf(to, " It has no network, so nothing can be downloaded.");
    for (const char *item = NULL; (item = buffer_next_item(&grants->hosts, item));)
        buffer_printf(to, " It can reach %s.", item);
    for (const char *item = NULL; (item = buffer_next_item(&grants->read_hosts, item));)
        buffer_printf(to, " It can download from %s, and cannot upload there.", item);
    for (const char *item = NULL; (item = buffer_next_item(&grants->gateways, item));) {
        struct gateway gateway = {0};
        snprintf(gateway.name, sizeof gateway.name, "%.*s", (int)strcspn(item, "="), item);
        buffer_printf(to, " It can reach %s through the URL in $%s.",
                      item + strlen(gateway.name) + 1, egress_rules_variable(&gateway).text);
    }
    for (const char *item = NULL; (item = buffer_next_item(terms->inputs, item));)
        buffer_printf(to, " The user's input /inbox/%.*s is read-only.", (int)strcspn(item, "="),
                      item);
    if (call->venv)
        buffer_printf(to, " python3 is that of the user's virtual environment, with its packages.");
    for (const char *item = NULL; (item = buffer_next_item(&grants->mounts, item));)
        buffer_printf(to, " It can read %s.", item);
    for (const char *item = NULL; (item = buffer_next_item(&grants->secrets, item));)
        describe_secret(item, to);
}

void tool_terms_describe_session(const struct session_terms *terms, struct buffer *to)
{
    buffer_printf(
        to,
        " Each channel has its own session, which ends at a rollback, when it runs out of memory "
        "or disk, after %s in which no command "
        "runs, or after %s in all. The next command then starts a new one, and its note says so.",
        units_time(terms->idle_ms).text, units_time(terms->lifetime_ms).text);
    buffer_printf(to, " Commands reach each other's servers at 127.0.0.1.");
    if (terms->port_count == 0) {
        buffer_printf(to, " No port is published, so the operator cannot reach them.");
        return;
    }
    buffer_printf(to, " The operator can reach only the published %s",
                  terms->port_count == 1 ? "port" : "ports");
    for (size_t i = 0; i < terms->port_count; i++)
        buffer_printf(to, "%s %u", i > 0 ? "," : "", terms->ports[i].port);
    buffer_printf(to, ", at the address that a note gives when the session starts.");
}
