#include "broker/run/session_admission.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/seal.h"

/* Returns whether the request gives the field a value that only a new container could have. */
static bool needs_new_container(const struct run_field *field, const struct run_request *request)
{
    static const char *const of_command[] = {"channel", "env", "cwd", "label", "cell"};
    for (size_t i = 0; i < COUNT_OF(of_command); i++)
        if (!field->flag || strcmp(field->flag, of_command[i]) == 0)
            return false;
    switch (field->type) {
    case RUN_FIELD_TEXT:
        return run_field_text(field, request);
    case RUN_FIELD_SWITCH:
        return field->key && run_field_switch(field, request) != field->on_by_default;
    case RUN_FIELD_LIST:
    case RUN_FIELD_PAIRS:
        return run_field_list(field, request)->size > 0;
    case RUN_FIELD_LIMIT:
        return field->limit != LIMIT_TIMEOUT && request->limits.of[field->limit] > 0;
    default:
        return false;
    }
}

int session_admission_check_form(const struct run_request *request, struct error *err)
{
    if (!request->session && (request->background || request->streams_stdin || request->terminal))
        return error_set(err, ERROR_INVALID,
                         "background, stream_stdin and terminal are for a command in a session; "
                         "give the session's id as session");
    if (!request->session && !request->starts_session)
        return 0;
    if (request->cluster && request->starts_session)
        return error_set(err, ERROR_REFUSED,
                         "a cluster has no sessions, because its pods end with each run; use a "
                         "server without --kubernetes");
    if (!request->channel && !request->drill)
        return error_set(err, ERROR_INVALID, "a session belongs to a channel; name one");
    if (request->starts_session)
        return 0;
    if (!uploaded_is_empty(request->files))
        return error_set(err, ERROR_INVALID, "a session's command takes no files; put them first");
    if (request->streams_stdin && request->stdin_bytes)
        return error_set(err, ERROR_INVALID,
                         "stream_stdin cannot go with stdin, or with code that has no name");
    RUN_FIELD_EACH (field)
        if (needs_new_container(field, request))
            return error_set(err, ERROR_INVALID,
                             "a command in a session cannot have its own --%s; %s", field->flag,
                             field->use == RUN_FIELD_FOR_RUN && !field->group
                                 ? "leave it out"
                                 : "give it when the session starts");
    return 0;
}

/* Checks the command's own timeout, and the session's image and enforcement, against the caller's
 * policy. The session's other limits were the starter's to ask for. */
static int check_policy(const struct run_request *request, const struct admission *admission,
                        struct error *err)
{
    const struct entry *start = &admission->session_start;
    const struct policy *policy = &admission->policy;
    const json_t *enforcement = json_object_get(start->execution, "enforcement");
    struct limits asked = request->limits;
    struct container_plan plan = {0};
    OWNED_IMAGE image = {0};
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (strcmp(value_text(enforcement, limit_rules[limit].field),
                   engine_enforcement_name(ENFORCED_SAMPLED)) == 0)
            plan.enforcement[limit] = ENFORCED_SAMPLED;
    if (policy_resolve_limits(policy, &request->operator_limits, &asked, err) < 0 ||
        policy_check_image(policy, image_from_resource(start->image, &image) ? &image : NULL, err) <
            0)
        return -1;
    return policy_check_plan(policy, &plan, err);
}

/* A command with a terminal or in the background may outlast the policy's longest timeout, as any
 * background process can. The session's lifetime is what the policy bounds. */
static void choose_limits(const struct run_request *request, const struct entry *start,
                          struct limits *limits)
{
    uint64_t lifetime_ms = value_number(json_object_get(start->request, "session"), "lifetimeMs");
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        limits->of[limit] = request->limits.of[limit] ?: seal_limit(start, limit);
    if ((request->background || request->terminal) && !request->limits.of[LIMIT_TIMEOUT])
        limits->of[LIMIT_TIMEOUT] = lifetime_ms;
}

int session_admission_check(const struct broker *broker, const struct run_request *request,
                            struct admission *admission, struct error *err)
{
    struct entry *start = &admission->session_start;
    struct grants *grants = &admission->grants;
    if (session_registry_find(broker, request->channel ?: request->session, request->session,
                              &admission->session, err) < 0 ||
        session_grants_check(broker, &admission->policy, &request->operator_grants,
                             request->session, start, err) < 0 ||
        check_policy(request, admission, err) < 0 ||
        inputs_parse(request->inputs, request->sent_inputs, grants, &admission->policy,
                     &admission->inputs, err) < 0)
        return -1;
    if (grants->downloads)
        return error_set(err, ERROR_INVALID,
                         "a command in a session cannot have an input from a URL; give it when "
                         "the session starts");
    grants->described = json_incref(json_object_get(start->request, "grants"));
    grants->writable_root = entry_has_writable_root(start);
    admission->scratch = json_is_true(json_object_get(start->request, "scratch"));
    admission->home = entry_sees_home(start);
    choose_limits(request, start, &admission->limits);
    return 0;
}
