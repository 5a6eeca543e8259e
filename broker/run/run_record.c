/* Fills in a run's entry, and writes it to the store as an intent or as the final record. */
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "broker/channel/seal.h"
#include "broker/core/exit_status.h"
#include "broker/core/idempotency.h"
#include "broker/grants/private_variables.h"
#include "broker/grants/unresolved.h"
#include "broker/run/image_folders.h"
#include "broker/run/run_private.h"

int run_describe_request(struct run *run, struct error *err)
{
    const struct run_request *request = run->request;
    const struct admission *admitted = &run->admitted;
    struct entry *entry = run->entry;
    json_auto_t *inputs = NULL;
    if ((request->repeats ? inputs_repeat(run->broker, request->repeats, entry, &inputs, err)
                          : inputs_seal(run->broker, &admitted->inputs, entry, &inputs, err)) < 0)
        return -1;
    for (size_t i = 0; i < entry->input_count; i++)
        entry->inputs[i].is_code =
            strcmp(value_text(json_array_get(inputs, i), "source"), "code") == 0;
    json_auto_t *variables = NULL;
    struct variable_sources sources = {.caller = request->variables,
                                       .server_operator = request->operator_variables,
                                       .is_replay = request->repeats};
    if (variables_seal(run->broker->store, &sources, &admitted->environment, entry, &variables,
                       err) < 0)
        return -1;
    json_t *limits = json_object();
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        value_set(&limits, limit_rules[i].field, json_integer((json_int_t)admitted->limits.of[i]));
    json_decref(entry->request);
    entry->request = seal_request(run->broker, entry);
    value_set(&entry->request, "grants", json_incref(admitted->grants.described));
    value_set(&entry->request, "limits", limits);
    value_set(&entry->request, "scratch", json_boolean(admitted->scratch));
    value_set(&entry->request, "home", json_boolean(admitted->home));
    if (request->stdin_fails)
        value_set(&entry->request, "stdinFails", json_true());
    image_folders_sign(&admitted->overlaid, &entry->request);
    if (run->session)
        value_set(&entry->request, "session", json_incref(run->session));
    if (request->cwd)
        value_set(&entry->request, "cwd", value_from_bytes(request->cwd));
    if (request->prefer_bash)
        value_set(&entry->request, "preferBash", json_true());
    labels_sign(request->labels, &entry->request);
    value_set(&entry->request, "atomic", json_boolean(request->atomic));
    if (seal_add_list(run->broker, entry, "argv", value_from_items(request->argv), err) < 0 ||
        seal_add_list(run->broker, entry, "env", TAKE(variables), err) < 0 ||
        seal_add_list(run->broker, entry, "inputs", TAKE(inputs), err) < 0)
        return -1;
    return 0;
}

int run_describe_execution(struct run *run, bool planned, struct error *err)
{
    struct entry *entry = run->entry;
    const struct image_choice *choice = &run->admitted.choice;
    if (run->request->session) {
        json_decref(entry->image);
        entry->image = json_incref(run->admitted.session_start.image);
        entry->execution = json_copy(run->admitted.session_start.execution);
        return entry->execution ? 0 : error_memory(err);
    }
    json_t *enforcement = json_object();
    for (size_t i = 0; planned && i < LIMIT_COUNT; i++)
        value_set(&enforcement, limit_rules[i].field,
                  json_string(engine_enforcement_name(run->plan.enforcement[i])));
    entry->execution =
        json_pack("{ss ss* so}", "engine", choice->engine->name, "runtime",
                  planned ? run->plan.runtime : choice->runtime, "enforcement", enforcement);
    if (!entry->execution)
        return error_memory(err);
    json_decref(TAKE(entry->image));
    if (choice->pin || run->admitted.grants.writable_root)
        return image_to_pin(run->broker->store, &choice->image, &entry->image, err);
    if (choice->image.name[0] && !(entry->image = image_to_resource(&choice->image)))
        return error_memory(err);
    return 0;
}

int run_seal_nothing(struct run *run, struct error *err)
{
    struct entry *entry = run->entry;
    struct entry_stream empty = {0};
    if (object_put(run->broker->store, "", 0, &empty.kept, err) < 0)
        return -1;
    empty.whole = empty.kept.digest;
    entry->streams[0] = entry->streams[1] = empty;
    entry->unresolved.present = false;
    if (run->request->is_cell &&
        capture_store_cell(&(struct capture){0}, run->broker->store, entry, err) < 0)
        return -1;
    entry->advanced = false;
    entry->home = entry->parent_home;
    entry->root = entry->parent_root;
    json_decref(TAKE(entry->drill));
    if ((grants_use_network(&run->admitted.grants) || run->admitted.session_start.network) &&
        network_seal_nothing(run->broker, entry, err) < 0)
        return -1;
    return seal_state(run->broker, entry, &entry->parent_state, NULL, NULL, err);
}

int run_record_intent(struct run *run, bool promised, struct error *err)
{
    struct entry *entry = run->entry;
    if (run_describe_request(run, err) < 0 || run_seal_nothing(run, err) < 0)
        return -1;
    status_interrupted(&entry->outcome);
    /* After a download the intent stays whatever happens next, so the content that it names must
     * stay too. */
    if (run->admitted.grants.downloads && lease_savepoint(&run->lease, err) < 0)
        return -1;
    return intent_record(run->broker->store, entry, &run->plan.residue, promised, err);
}

int run_store_logs(struct run *run, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(run->captures); i++)
        if (capture_store(&run->captures[i], run->broker->store, &run->entry->streams[i], err) < 0)
            return -1;
    if ((run->request->is_cell &&
         capture_store_cell(&run->cell_capture, run->broker->store, run->entry, err) < 0) ||
        unresolved_store(run->broker, &run->admitted.grants.egress_rules, run->outcome.unresolved,
                         run->entry, err) < 0)
        return -1;
    return network_seal(&run->network, run->entry, err);
}

int run_commit(struct run *run, struct error *err)
{
    const struct run_drill *drill = run->request->drill;
    if (drill && drill->judge && drill->judge(drill->context, run->entry, err) < 0)
        return -1;
    run->ended = log_append(run->broker->store, run->entry, err) == 0;
    return run->ended ? 0 : -1;
}

int run_record_failure(struct run *run, const struct error *cause)
{
    struct error err;
    workspace_remove(&run->workspace);
    lease_roll_back(&run->lease);
    if (run_seal_nothing(run, &err) < 0)
        return -1;
    status_failed(&run->entry->outcome, cause);
    kept_explain(run->broker, run->entry);
    if (run_store_logs(run, &err) == 0 && run_commit(run, &err) == 0)
        return 0;
    /* If the logs do not fit, the entry goes without stdout and stderr. It never goes without the
     * network log. */
    lease_roll_back(&run->lease);
    if (run_seal_nothing(run, &err) < 0 || network_seal(&run->network, run->entry, &err) < 0)
        return -1;
    return run_commit(run, &err);
}

int run_record_refusal(struct run *run, const struct error *cause)
{
    struct error err;
    struct store *store = run->broker->store;
    OWNED_BUFFER residue = {0};
    entry_free(run->entry);
    if (intent_read(store, run->broker->reserved_id->self.id, run->entry, &residue, &err) <= 0)
        return -1;
    status_failed(&run->entry->outcome, cause);
    return run_commit(run, &err);
}
