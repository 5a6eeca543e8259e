#include "broker/admission.h"

#include <string.h>

#include "broker/channel.h"
#include "broker/environment.h"

void admission_free(struct admission *admission)
{
    policy_free(&admission->policy);
    grants_free(&admission->grants);
    inputs_free(&admission->inputs);
    buffer_free(&admission->environment);
    buffer_free(&admission->with_secrets);
}

static int check_form(const struct run_request *request, struct error *err)
{
    if (request->argv->size == 0)
        return error_set(err, ERROR_INVALID, "there is no command; give one after '--'");
    if (request->expect && !request->channel)
        return error_set(err, ERROR_INVALID, "--expect is about a channel; name one with -c");
    return request->channel ? channel_check_name(request->channel, err) : 0;
}

static int check_grants(const struct broker *broker, const struct run_request *request,
                        struct admission *admission, struct error *err)
{
    struct grants *grants = &admission->grants;
    const struct policy *policy = &admission->policy;
    if (grants_add(grants, broker, policy, &request->grants, err) < 0 ||
        (request->drill &&
         grants_add_canaries(grants, broker, &request->drill->canaries, err) < 0) ||
        (!request->repeats &&
         inputs_parse(request->inputs, grants, policy, &admission->inputs, err) < 0))
        return -1;

    OWNED_BUFFER shown = {0};
    buffer_append(&shown, request->argv->data, request->argv->size);
    buffer_append(&shown, request->variables->data, request->variables->size);
    buffer_append_item(&shown, request->channel ?: "");
    BUFFER_EACH (const struct input, input, &admission->inputs.all)
        buffer_append_item(&shown, input->name);
    return buffer_check(&shown, err) < 0 ? -1 : grants_conclude(grants, policy, &shown, err);
}

static int build_environment(const struct run_request *request, struct admission *admission,
                             struct error *err)
{
    const struct buffer *secrets = &admission->grants.secret_variables;
    struct buffer *all = &admission->environment;
    OWNED_BUFFER defaults = {0};
    charter_variables(&admission->grants.charter, &defaults);
    if (!request->repeats)
        environment_add_usual(&defaults);
    if (environment_build(&defaults, request->variables, all, err) < 0)
        return -1;
    for (const char *secret = NULL; (secret = buffer_next_item(secrets, secret));)
        if (environment_sets(all, secret))
            return error_set(
                err, ERROR_INVALID,
                "--secret: the run has a plain variable %.*s already; use another name",
                (int)strcspn(secret, "="), secret);
    buffer_append(&admission->with_secrets, all->data, all->size);
    buffer_append(&admission->with_secrets, secrets->data, secrets->size);
    return buffer_check(&admission->with_secrets, err);
}

int admission_check(const struct broker *broker, const struct run_request *request,
                    struct admission *admission, struct error *err)
{
    struct policy *policy = &admission->policy;
    policy->token = request->token;
    admission->limits = request->limits;
    if (check_form(request, err) < 0 || policy_load(broker, policy, err) < 0 ||
        policy_settle_limits(policy, &admission->limits, err) < 0 ||
        policy_check_image(policy, "host", err) < 0 ||
        check_grants(broker, request, admission, err) < 0 ||
        build_environment(request, admission, err) < 0)
        return -1;
    admission->scratch = request->scratch && !policy_forbids_scratch(policy);
    return run_check_store(broker, err);
}
