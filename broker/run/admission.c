#include "broker/run/admission.h"

#include <string.h>

#include "artifacts/receipt/labels.h"
#include "base/secret_mask.h"
#include "broker/channel/channel.h"
#include "broker/core/caller_scope.h"
#include "broker/core/session_message.h"
#include "broker/images/named_folders.h"
#include "broker/run/run_environment.h"
#include "broker/run/session_admission.h"

void admission_free(struct admission *admission)
{
    policy_free(&admission->policy);
    image_choice_free(&admission->choice);
    grants_free(&admission->grants);
    inputs_free(&admission->inputs);
    named_folders_free(&admission->overlaid);
    buffer_free(&admission->environment);
    buffer_free(&admission->with_secrets);
    live_session_free(&admission->session);
    entry_free(&admission->session_start);
}

static int check_form(const struct broker *broker, const struct run_request *request,
                      struct error *err)
{
    if (request->argv->size == 0 && !request->starts_session)
        return error_set(err, ERROR_INVALID,
                         "there is no command; give one after '--', or give --cell");
    if (session_admission_check_form(request, err) < 0 || labels_check(request->labels, err) < 0)
        return -1;
    if (request->cwd && (!request->cwd[0] || strlen(request->cwd) >= PATH_MAX))
        return error_set(err, ERROR_INVALID, "--cwd takes a folder's path, such as src or /app");
    if (request->prefer_bash && strcmp(request->argv->data, "sh") != 0 &&
        strcmp(request->argv->data, "bash") != 0)
        return error_set(err, ERROR_INVALID, "prefer_bash is for a command that begins with sh");
    if (request->expect && !request->channel)
        return error_set(err, ERROR_INVALID, "--expect is about a channel; name one with -c");
    if (request->channel && (channel_check_name(request->channel, err) < 0 ||
                             caller_check_channel(broker, request->channel, err) < 0))
        return -1;
    return 0;
}

static int check_grants(const struct broker *broker, const struct run_request *request,
                        struct admission *admission, struct error *err)
{
    struct grants *grants = &admission->grants;
    const struct policy *policy = &admission->policy;
    grants->in_cluster = request->cluster;
    if (grants_add(grants, broker, &(struct policy){.root = policy->root},
                   &request->operator_grants, err) < 0 ||
        grants_add(grants, broker, policy, &request->grants, err) < 0 ||
        inputs_parse_operators(request->operator_inputs, grants, policy, &admission->inputs, err) <
            0 ||
        (request->drill &&
         grants_add_canaries(grants, broker, &request->drill->canaries, err) < 0) ||
        (!request->repeats && inputs_parse(request->inputs, request->sent_inputs, grants, policy,
                                           &admission->inputs, err) < 0) ||
        (request->starts_session && session_grants_add(grants, policy, &request->new_session,
                                                       &admission->new_session, err) < 0))
        return -1;
    return grants_finish(grants, policy, err);
}

/* Lists the texts that the receipt will contain. Each is listed as it was typed, because the
 * receipt may spell a secret differently and still give it away. */
static void list_signed_texts(const struct run_request *request, const struct admission *admission,
                              struct buffer *texts)
{
    const struct buffer *const lists[] = {request->argv,
                                          request->variables,
                                          &request->grants.hosts,
                                          &request->grants.read_hosts,
                                          &request->operator_grants.read_hosts,
                                          &request->grants.gateways,
                                          &request->operator_grants.hosts,
                                          &request->operator_grants.gateways};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_append(texts, lists[i]->data, lists[i]->size);
    if (request->labels)
        buffer_append(texts, request->labels->data, request->labels->size);
    if (request->operator_variables)
        buffer_append(texts, request->operator_variables->data, request->operator_variables->size);
    buffer_append_item(texts, request->channel ?: "");
    buffer_append_item(texts, request->cwd ?: "");
    BUFFER_EACH (const struct host_mount, mount, &admission->grants.mounts) {
        buffer_append_item(texts, mount->source);
        buffer_append_item(texts, mount->target);
    }
    for (const char *text = NULL; (text = buffer_next_item(&request->grants.secrets, text));)
        buffer_append_item(texts, strchrnul(text, '@'));
    inputs_list_signed(&admission->inputs, texts);
}

static bool holds_secret(const struct egress_rules *egress_rules, const char *text)
{
    return mask_finds(&egress_rules->secrets, text) || mask_finds(&egress_rules->credentials, text);
}

/* The code is included in every bundle. Code may contain NULs and a secret cannot, so each part
 * between two NULs is listed as a string. */
static void list_code(const struct run_request *request, struct buffer *code)
{
    const struct uploaded *sent = request->sent_inputs ?: &(struct uploaded){0};
    BUFFER_EACH (const struct uploaded_file, file, &sent->files)
        if (file->is_code)
            buffer_append(code, buffer_text(&file->bytes), file->bytes.size + 1);
}

int admission_check_no_secret(const struct egress_rules *egress_rules, const struct buffer *texts,
                              const struct buffer *code, struct error *err)
{
    for (const char *text = NULL; (text = buffer_next_item(texts, text));)
        if (holds_secret(egress_rules, text))
            return error_set(err, ERROR_INVALID,
                             "the command or a flag holds the value of a secret, which the receipt "
                             "would keep for ever; let the code read its variable, as in "
                             "sh -c 'echo \"$NAME\"'");
    for (const char *text = NULL; (text = buffer_next_item(code, text));)
        if (holds_secret(egress_rules, text))
            return error_set(err, ERROR_INVALID,
                             "the code holds the value of a secret, which every bundle would "
                             "carry; let the code read the secret's variable");
    return buffer_check(texts, err) < 0 ? -1 : buffer_check(code, err);
}

/* Only a session's holder knows the values of the session's secrets. */
static int check_no_secret_shows(const struct broker *broker, const struct run_request *request,
                                 const struct admission *admission, struct error *err)
{
    const struct egress_rules *egress_rules = &admission->grants.egress_rules;
    OWNED_BUFFER texts = {0};
    OWNED_BUFFER code = {0};
    if (!request->session && egress_rules->secrets.size + egress_rules->credentials.size == 0)
        return 0;
    list_signed_texts(request, admission, &texts);
    list_code(request, &code);
    if (!request->session)
        return admission_check_no_secret(egress_rules, &texts, &code, err);
    return session_message_call(broker, &admission->session,
                                json_pack("{ss so so}", "op", "check", "texts",
                                          session_message_bytes(&texts), "code",
                                          session_message_bytes(&code)),
                                err);
}

static int admit_new_container(const struct broker *broker, const struct run_request *request,
                               struct admission *admission, struct error *err)
{
    const struct policy *policy = &admission->policy;
    admission->scratch = request->scratch && !policy_forbids_scratch(policy);
    admission->home = request->home && admission->scratch;
    image_choice_find_pin(broker, request, &admission->choice);
    if (policy_resolve_limits(policy, &request->operator_limits, &admission->limits, err) < 0 ||
        image_choice_make(broker, request, policy, &admission->choice, err) < 0)
        return -1;
    return check_grants(broker, request, admission, err);
}

int admission_check(const struct broker *broker, const struct run_request *request,
                    struct admission *admission, struct error *err)
{
    struct policy *policy = &admission->policy;
    policy->token = broker->caller && !broker->caller->local ? broker->caller->token.name : NULL;
    policy->in_cluster = request->cluster;
    admission->limits = request->limits;
    if (check_form(broker, request, err) < 0 || policy_load(broker, policy, err) < 0 ||
        (request->session ? session_admission_check : admit_new_container)(broker, request,
                                                                           admission, err) < 0 ||
        check_no_secret_shows(broker, request, admission, err) < 0 ||
        run_environment_build(broker, request, NULL, admission, err) < 0)
        return -1;
    if (request->is_cell && !admission->home)
        return error_set(
            err, ERROR_INVALID,
            "a cell keeps its variables in home, which --no-home and --no-scratch "
            "hide, as does a policy that forbids scratch; allow home, or run a script");
    admission->inputs.takes_all = request->all_inputs;
    return run_check_store(broker, err);
}

int admission_change_pin(const struct broker *broker, const struct run_request *request,
                         json_t *pin, struct admission *admission, struct error *err)
{
    image_choice_free(&admission->choice);
    admission->choice.pin = json_incref(pin);
    if (image_choice_make(broker, request, &admission->policy, &admission->choice, err) < 0)
        return -1;
    return run_environment_build(broker, request, NULL, admission, err);
}
