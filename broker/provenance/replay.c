#include "broker/provenance/replay.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/tree/diff.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/channel/seal.h"
#include "broker/core/exit_status.h"
#include "broker/grants/private_variables.h"

void replay_free(struct replay *replay)
{
    entry_free(&replay->original);
    entry_free(&replay->again);
}

bool replay_is_same(const struct replay *replay)
{
    return replay->same_files && replay->same_stdout && replay->same_cell && replay->same_exit;
}

static bool is_url(const json_t *grant)
{
    return strcmp(value_text(grant, "kind"), "url") == 0;
}

static int check_downloaded(const struct entry *entry, struct error *err)
{
    const json_t *grants = json_object_get(entry->request, "grants");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const char *name = value_text(json_array_get(grants, i), "name");
        bool lacking = is_url(json_array_get(grants, i));
        for (size_t j = 0; j < entry->input_count; j++)
            lacking &= strcmp(entry->inputs[j].name, name) != 0;
        if (lacking)
            return error_set(
                err, ERROR_REFUSED,
                "its input '%s' was never downloaded, so its code never ran; run it anew", name);
    }
    return 0;
}

static int check_repeatable(const struct broker *broker, const struct entry *entry,
                            struct error *err)
{
    if (entry->kind != ENTRY_RUN)
        return error_set(err, ERROR_INVALID,
                         "it is of the kind '%s', which runs nothing; name a run",
                         entry_kind_name(entry->kind));
    enum session_event event = session_entry_event(entry);
    if (session_event_is_start_or_end(event))
        return error_set(err, ERROR_INVALID,
                         "it is the %s of a session, which has no command; name an ordinary run",
                         session_entry_event_name(event));
    if (event == SESSION_EVENT_COMMAND)
        return error_set(err, ERROR_REFUSED,
                         "it ran in a session, whose other processes were not recorded; to run its "
                         "command alone on the same files, use 'outseal run --from %s'",
                         entry->parent.id);
    if (entry_check_understood(entry, err) < 0)
        return -1;
    OWNED_ENTRY parent = {.state = tree_empty()};
    if (entry_link_is_set(&entry->parent) &&
        broker_read(broker, &entry->parent.digest, &parent, err) < 0)
        return error_wrap(err, "its parent %s", entry->parent.id);
    if (!digest_equal(&parent.state, &entry->parent_state) ||
        !state_tree_equal(parent.home, entry->parent_home) ||
        !state_tree_equal(parent.root, entry->parent_root) ||
        strcmp(parent.self.id, entry->parent.id) != 0)
        return error_set(err, ERROR_DAMAGED, "it did not start from its parent's state");
    /* An ordinary run would go on with an empty home, but that would not be the same step. */
    if (entry_sees_home(entry) && !entry->parent_omitted[STATE_HOME] &&
        missing_content_check_tree(broker, &parent, STATE_HOME, err) != 0)
        return -1;
    return 0;
}

json_t *replay_grants_only_in(const struct entry *one, const struct entry *other)
{
    const json_t *own = json_object_get(one->request, "grants");
    const json_t *others = json_object_get(other->request, "grants");
    json_t *only = json_array();
    for (size_t i = 0; i < json_array_size(own); i++) {
        json_t *grant = json_array_get(own, i);
        bool shared = is_url(grant);
        for (size_t j = 0; j < json_array_size(others); j++)
            shared |= json_equal(grant, json_array_get(others, j));
        if (!shared)
            value_push(&only, json_incref(grant));
    }
    return only;
}

static int read_argv(struct store *store, const struct entry *entry, struct buffer *argv,
                     struct error *err)
{
    json_auto_t *list = NULL;
    if (entry_list(store, entry, "argv", &list, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!value_to_bytes(json_array_get(list, i), argv))
            return error_set(err, ERROR_DAMAGED, "its list 'argv' is malformed");
        buffer_append_item(argv, "");
    }
    return buffer_check(argv, err);
}

static int read_variables(const struct broker *broker, const struct entry *entry,
                          struct buffer *variables, struct error *err)
{
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++) {
        struct tree_entry values = {.name = "the values of its variables",
                                    .type = NODE_FILE,
                                    .digest = entry->values[setter].digest};
        if (entry->values[setter].present &&
            missing_content_check_files(broker, entry, &values, err) < 0)
            return -1;
    }
    return variables_load(broker->store, entry, variables, err);
}

/* Each input is checked separately, because an import lists an omitted folder by the input's own
 * digest. */
static int check_inputs_kept(const struct broker *broker, const struct entry *entry,
                             struct error *err)
{
    for (size_t i = 0; i < entry->input_count; i++) {
        const struct entry_input *input = &entry->inputs[i];
        char path[sizeof "/inbox/" + INPUT_NAME_MAX];
        snprintf(path, sizeof path, "/inbox/%s", input->name);
        struct tree_entry item = {.name = path, .type = input->type, .digest = input->digest};
        if (missing_content_check_files(broker, entry, &item, err) < 0)
            return -1;
    }
    return 0;
}

/* The receipt may come from another store, so its limits get the same bounds as a caller's. */
static int read_limits(const struct entry *entry, struct limits *limits, struct error *err)
{
    for (enum limit i = 0; i < LIMIT_COUNT; i++) {
        const struct limit_rule *rule = &limit_rules[i];
        limits->of[i] = seal_limit(entry, i);
        if (limits->of[i] < rule->least || limits->of[i] > rule->most)
            return error_set(err, ERROR_REFUSED, "its --%s is outside what a run may have",
                             rule->flag);
    }
    return 0;
}

static int stop_at_first(void *context, const struct change *change, struct error *err)
{
    return DIFF_STOP;
}

static int compare(const struct broker *broker, struct replay *replay, struct error *err)
{
    const struct entry *a = &replay->original;
    const struct entry *b = &replay->again;
    int differs = diff_states(broker->store, &a->state, &b->state, stop_at_first, NULL, err);
    replay->same_files = differs == 0;
    replay->same_stdout = digest_equal(&a->streams[0].whole, &b->streams[0].whole);
    replay->same_cell = state_tree_equal(a->cell, b->cell);
    replay->same_exit = a->outcome.exit_code == b->outcome.exit_code &&
                        strcmp(a->outcome.status, b->outcome.status) == 0;
    return differs < 0 ? -1 : 0;
}

int replay_execute(const struct broker *broker, const char *ref, const struct run_request *options,
                   struct replay *replay, struct error *err)
{
    const struct entry *original = &replay->original;
    OWNED_BUFFER argv = {0};
    OWNED_BUFFER cwd = {0};
    OWNED_BUFFER variables = {0};
    if (ref_resolve(broker, ref, &replay->original, err) < 0)
        return -1;
    struct run_request request = {
        .repeats = original,
        .from = entry_link_is_set(&original->parent) ? original->parent.id : NULL,
        .argv = &argv,
        .cwd = value_to_bytes(json_object_get(original->request, "cwd"), &cwd) ? cwd.data : NULL,
        .prefer_bash = json_is_true(json_object_get(original->request, "preferBash")),
        .is_cell = original->cell.present,
        .variables = &variables,
        .grants = options->grants,
        .scratch = json_is_true(json_object_get(original->request, "scratch")),
        .home = entry_sees_home(original),
        .stdin_fd = -1,
        .stdin_fails = json_is_true(json_object_get(original->request, "stdinFails")),
        .cancel_fd = options->cancel_fd,
        .on_start = options->on_start,
    };
    /* Unlike the other grants, a writable root reaches nothing outside the container, so it need
     * not be given again. The policy can still refuse it. */
    request.grants.writable_root |= entry_has_writable_root(original);
    if (buffer_check(&cwd, err) < 0 || check_repeatable(broker, original, err) < 0 ||
        check_downloaded(original, err) < 0 || check_inputs_kept(broker, original, err) < 0 ||
        read_argv(broker->store, original, &argv, err) < 0 ||
        read_variables(broker, original, &variables, err) < 0 ||
        read_limits(original, &request.limits, err) < 0 ||
        run_execute(broker, &request, &replay->again, err) < 0)
        return error_wrap(err, "cannot replay %s", original->self.id);
    if (status_is_our_fault(&replay->again.outcome))
        return error_set(err, ERROR_SYSTEM, "the replay %s failed: %s", replay->again.self.id,
                         replay->again.outcome.error);
    return compare(broker, replay, err);
}
