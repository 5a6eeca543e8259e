#include "broker/verify/lineage_check.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/rotation_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/channel/ref.h"
#include "broker/grants/private_variables.h"
#include "broker/verify/content_check.h"
#include "broker/verify/log_check.h"

static int check_home_and_root(const struct lineage_step *parent, const struct entry *entry,
                               struct error *err)
{
    struct optional_digest none = {0};
    if (!state_tree_equal(parent ? parent->home : none, entry->parent_home))
        return error_set(err, ERROR_DAMAGED, "it did not start from its parent's home");
    if (!state_tree_equal(parent ? parent->root : none, entry->parent_root))
        return error_set(err, ERROR_DAMAGED, "it did not start from its parent's root");
    if (entry->kind == ENTRY_UNKNOWN)
        return 0;

    if (state_tree_changed(entry, STATE_HOME) && !entry_sees_home(entry))
        return error_set(err, ERROR_DAMAGED,
                         "it changed the home, which only a run that sees its home does");
    if (state_tree_changed(entry, STATE_ROOT) && !entry_has_writable_root(entry))
        return error_set(err, ERROR_DAMAGED,
                         "it changed the root, which only a run with --writable-root does");
    return 0;
}

static int check_parent(const struct lineage *lineage, const struct entry *entry, struct error *err)
{
    const struct lineage_step *parent = lineage_find(lineage, &entry->parent);
    struct digest expected = parent ? parent->state : tree_empty();
    if (parent && !parent->readable)
        return error_set(err, ERROR_DAMAGED, "its parent %s cannot be read", entry->parent.id);
    if (!digest_equal(&expected, &entry->parent_state))
        return error_set(err, ERROR_DAMAGED, "it did not start from its parent's state");

    const struct lineage_step *merged = lineage_find(lineage, &entry->merged);
    if (entry->kind == ENTRY_MERGE && (!parent || !merged->readable))
        return error_set(err, ERROR_DAMAGED, "one of its two parents cannot be read");

    bool writes = entry->kind == ENTRY_RUN || entry->kind == ENTRY_PUT ||
                  entry->kind == ENTRY_MERGE || entry->kind == ENTRY_UNKNOWN;
    if (!writes && !digest_equal(&entry->state, &entry->parent_state))
        return error_set(err, ERROR_DAMAGED, "it changed the state, which no %s does",
                         entry_kind_name(entry->kind));
    return check_home_and_root(parent, entry, err);
}

/* A root holds changes to one image, so an entry that inherits a root must keep its image. */
static int check_image(const struct lineage *lineage, const struct lineage_step *step,
                       const struct entry *entry, struct error *err)
{
    const struct lineage_step *parent = lineage_find(lineage, &entry->parent);
    if (parent && parent->pinned_image.present &&
        !(step->pinned_image.present &&
          digest_equal(&step->pinned_image.digest, &parent->pinned_image.digest)))
        return error_set(err, ERROR_DAMAGED, "it has another image than its parent's state pins");
    struct entry_link link = entry_image_source(entry);
    const struct lineage_step *source = lineage_find(lineage, &link);
    if (source && !source->pinned_image.present)
        return error_set(err, ERROR_DAMAGED, "its image was committed from %s, which %s", link.id,
                         source->readable ? "has no root" : "cannot be read");
    return 0;
}

/* While a session runs, only its own entries and puts advance its channel. So its start, which
 * lists the inputs and variables that its commands share, is in the lineage of each of them. */
static int check_session(const struct lineage *lineage, struct lineage_step *step,
                         const struct entry *entry, struct error *err)
{
    const struct lineage_step *parent = lineage_find(lineage, &entry->parent);
    if (entry->kind == ENTRY_PUT && parent)
        memcpy(step->open_session, parent->open_session, sizeof step->open_session);
    if (step->session_event == SESSION_EVENT_START &&
        (!digest_equal(&entry->state, &entry->parent_state) ||
         state_tree_changed(entry, STATE_HOME) || state_tree_changed(entry, STATE_ROOT)))
        return error_set(err, ERROR_DAMAGED, "it changed the state, which no session's start does");
    bool continues =
        step->session_event == SESSION_EVENT_COMMAND || step->session_event == SESSION_EVENT_END;
    /* A break that is further back has been reported already, and may hide the start. */
    bool can_tell = !parent || !(parent->problem || parent->after_broken);
    if (continues && entry->advanced && can_tell &&
        (!parent || strcmp(parent->open_session, session_entry_id(entry)) != 0))
        return error_set(err, ERROR_DAMAGED, "it does not follow the start of its session, %s",
                         session_entry_id(entry));
    return 0;
}

static int check_source(const struct lineage_source *source, const struct lineage *lineage,
                        const struct entry_input *input, const json_t *asked, struct error *err)
{
    const struct lineage_step *from = lineage_find(lineage, &input->from);
    bool from_entry = strcmp(value_text(asked, "source"), "entry") == 0;
    if (from_entry != entry_link_is_set(&input->from) ||
        strcmp(value_text(asked, "id"), input->from.id) != 0)
        return error_set(err, ERROR_DAMAGED, "it is not from the entry that was asked for");
    if (input->is_code != (strcmp(value_text(asked, "source"), "code") == 0))
        return error_set(err, ERROR_DAMAGED, "its receipt both calls it the code and does not");
    if (!from)
        return 0;
    if (!from->readable)
        return error_set(err, ERROR_DAMAGED, "its source %s cannot be read", input->from.id);

    OWNED_BUFFER path = {0};
    struct tree_item item;
    bool named = value_to_bytes(json_object_get(asked, "path"), &path);
    int found =
        named ? tree_lookup(source->content, &from->state, buffer_text(&path), &item, err) : -1;
    if (named && found < 0 && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (found < 0 || item.entry.type != input->type ||
        !digest_equal(&item.entry.digest, &input->digest))
        return error_set(err, ERROR_DAMAGED, "it is not what %s has at '%s'", input->from.id,
                         buffer_text(&path));
    return 0;
}

/* An input is named in the request, among the dependencies and in the inbox, and all three must
 * agree. */
static int check_inputs(const struct lineage_source *source, struct verification *result,
                        const struct entry *entry, struct error *err)
{
    json_auto_t *asked = NULL;
    OWNED_TREE inbox = {0};
    if (entry_list(source->content, entry, "inputs", &asked, err) < 0 ||
        tree_load(source->content, &entry->inbox, &inbox, err) < 0)
        return -1;
    requirements_evaluate_inputs(&result->requirements, entry, asked);
    if (inbox.count != entry->input_count || json_array_size(asked) != entry->input_count)
        return error_set(err, ERROR_DAMAGED, "its inbox is not its list of inputs");
    for (size_t i = 0; i < entry->input_count; i++) {
        const struct entry_input *input = &entry->inputs[i];
        const struct tree_entry *given = &inbox.entries[i];
        if (strcmp(input->name, given->name) != 0 || input->type != given->type ||
            !digest_equal(&input->digest, &given->digest) ||
            strcmp(input->name, value_text(json_array_get(asked, i), "name")) != 0)
            return error_set(err, ERROR_DAMAGED, "its inbox is not its list of inputs");
        if (check_source(source, &result->lineage, input, json_array_get(asked, i), err) < 0)
            return error_wrap(err, "the input '%s'", input->name);
    }
    return 0;
}

static int check_command(struct store *content, struct verification *result,
                         const struct entry *entry, struct error *err)
{
    static const char *const lists[] = {"argv", "env"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_auto_t *list = NULL;
        if (entry_list(content, entry, lists[i], &list, err) < 0)
            return error_wrap(err, "the list '%s'", lists[i]);
        bool must_be_empty = strcmp(lists[i], "argv") == 0 &&
                             session_event_is_start_or_end(session_entry_event(entry));
        if (must_be_empty && json_array_size(list) > 0)
            return error_set(err, ERROR_DAMAGED,
                             "it has a command, which no start or end of a session has");
        /* A session's command lists only its own variables, and may have none. */
        bool may_be_empty = must_be_empty || (strcmp(lists[i], "env") == 0 &&
                                              session_entry_event(entry) == SESSION_EVENT_COMMAND);
        if (!may_be_empty && json_array_size(list) == 0)
            return error_set(err, ERROR_DAMAGED, "the list '%s' is empty", lists[i]);
    }
    int exposed =
        variables_check(content, entry, err) < 0 ? -1 : variables_are_exposed(content, entry, err);
    if (exposed > 0)
        buffer_append_item(&result->exposed, entry->self.id);
    return exposed < 0 ? -1 : buffer_check(&result->exposed, err);
}

static int check_rotation(const struct entry *entry, struct error *err)
{
    struct rotation half;
    if (!rotation_read(entry, &half) || !public_key_is(rotation_signer(&half), &entry->signer))
        return error_set(err, ERROR_DAMAGED, "it is not half of a rotation of its signer's");
    return 0;
}

static int check_step(struct content_check *content_check, struct lineage_step *step,
                      struct error *err)
{
    const struct lineage_source *source = content_check->source;
    const struct lineage *lineage = &content_check->result->lineage;
    OWNED_ENTRY entry = {0};
    if (lineage_read(source, lineage, step, &entry, err) < 0)
        return -1;
    if (!step->readable)
        return error_set(err, ERROR_DAMAGED, "%s changed while it was being read", step->link.id);
    if (verification_add(content_check->result, &entry, err) < 0)
        return -1;
    bool is_head = step->rank == lineage->count - 1;
    if ((source->log_check && log_check_entry(source->log_check, &entry, err) < 0) ||
        check_parent(lineage, &entry, err) < 0 || check_image(lineage, step, &entry, err) < 0 ||
        check_session(lineage, step, &entry, err) < 0 ||
        content_check_entry(content_check, &entry, step, err) < 0 ||
        (entry.kind == ENTRY_RUN &&
         (check_command(source->content, content_check->result, &entry, err) < 0 ||
          check_inputs(source, content_check->result, &entry, err) < 0)) ||
        (entry.kind == ENTRY_KEY && check_rotation(&entry, err) < 0) ||
        (is_head && content_check_tree(content_check, "/outbox", &entry.state, err) < 0) ||
        entry_check_understood(&entry, err) < 0)
        return error_wrap(err, "%s", entry.self.id);
    return 0;
}

static bool builds_on_broken(const struct lineage *lineage, const struct lineage_step *step)
{
    for (size_t edge = 0; edge < step->edge_count; edge++) {
        const struct lineage_step *earlier = lineage_edge(lineage, step, edge);
        if (earlier->problem || earlier->after_broken)
            return true;
    }
    return false;
}

/* A fork, a reset or an import only names an earlier state, and the start or the end of a session
 * runs no command. Unless such a step failed itself, it has the success of its parent. A merge is a
 * success only if both of its parents are. */
static bool decides_success(const struct lineage_step *step)
{
    return step->failed || step->kind == ENTRY_PUT ||
           (step->kind == ENTRY_RUN && !session_event_is_start_or_end(step->session_event));
}

/* Evaluates `success` and `complete`. */
static void evaluate_head(struct verification *result)
{
    const struct lineage *lineage = &result->lineage;
    for (size_t rank = 0; rank < lineage->count; rank++) {
        struct lineage_step *each = lineage_at(lineage, rank);
        each->failure = each->failed ? each : NULL;
        if (each->has_parent && !decides_success(each))
            each->failure = lineage_edge(lineage, each, 0)->failure;
        if (!each->failure && each->kind == ENTRY_MERGE)
            each->failure = lineage_edge(lineage, each, each->edge_count - 1)->failure;
    }
    const struct lineage_step *step = lineage_at(lineage, lineage->count - 1)->failure;
    if (step)
        requirements_break(&result->requirements, REQUIREMENT(REQUIRE_SUCCESS), "%s ended with %s",
                           step->link.id, step->verdict.text);
    if (result->pruned > 0)
        requirements_break(&result->requirements, REQUIREMENT(REQUIRE_COMPLETE),
                           "content of earlier entries was pruned");
    OWNED_BUFFER parts = {0};
    entry_parts_append_words(result->omitted_parts, &parts);
    if (result->omitted > 0)
        requirements_break(
            &result->requirements, REQUIREMENT(REQUIRE_COMPLETE),
            "%s were omitted from a bundle, as they are without 'export --complete'%s",
            buffer_text(&parts),
            result->omitted_parts == PART(PART_ENV) ? ", or if another caller set them" : "");
}

int lineage_check_entries(const struct lineage_source *source, const struct verify_request *request,
                          struct verification *result, struct error *err)
{
    OWNED(content_check_free)
    struct content_check content_check = {.source = source, .result = result};
    if (lineage_trace(source, &result->entry.self, &result->lineage, err) < 0)
        return -1;
    bool broken = false;
    for (size_t rank = 0; rank < result->lineage.count; rank++) {
        struct lineage_step *step = lineage_at(&result->lineage, rank);
        struct error problem;
        int checked = check_step(&content_check, step, &problem);
        step->after_broken = builds_on_broken(&result->lineage, step);
        if (checked == 0)
            continue;
        if (!broken || problem.kind != ERROR_DAMAGED)
            *err = problem;
        if (!request->every_step || problem.kind != ERROR_DAMAGED)
            return -1;
        broken = true;
        if (!(step->problem = strdup(problem.message)))
            return error_memory(err);
    }
    evaluate_head(result);
    return broken ? -1 : 0;
}

static int check_path(struct store *content, const struct entry *entry, const char *path,
                      const char *file, struct error *err)
{
    OWNED_BUFFER tidy = {0};
    struct tree_item item;
    struct digest actual;
    if (digest_of_path(file, &actual, err) < 0)
        return error_advise(err, "--path takes the path in the state, and then the file on disk");
    if (ref_normalize_path(path, &tidy, err) < 0)
        return -1;
    int found = tree_lookup(content, &entry->state, buffer_text(&tidy), &item, err);
    if (found < 0 && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (found < 0)
        return error_set(err, ERROR_DAMAGED, "%s has no file '%s'", entry->self.id, path);
    if (item.entry.type != NODE_FILE)
        return error_set(err, ERROR_DAMAGED, "%s has no file '%s', but a %s", entry->self.id, path,
                         tree_type_name(item.entry.type));
    if (!digest_equal(&item.entry.digest, &actual))
        return error_set(err, ERROR_DAMAGED, "%s differs from what %s has at '%s'", file,
                         entry->self.id, path);
    return 0;
}

int lineage_check_claims(struct store *content, const struct verify_request *request,
                         const struct verification *result, struct error *err)
{
    const char *file = NULL;
    for (const char *path = NULL;
         request->paths && (path = buffer_next_item(request->paths, path));)
        if (check_path(content, &result->entry, path, file = buffer_next_item(request->files, file),
                       err) < 0)
            return -1;
    return requirements_check(&result->requirements, request->required, err);
}
