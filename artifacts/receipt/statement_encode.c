/* Writes an entry as the statement that gets signed. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/receipt/statement.h"
#include "base/text.h"

static json_t *bare_resource(const char *name, const struct digest *digest)
{
    return json_pack("{ss so}", "name", name, "digest", value_from_digest(digest));
}

static json_t *resource(const char *name, const struct digest *digest, json_t *annotations)
{
    json_t *out = bare_resource(name, digest);
    value_set(&out, "annotations", annotations);
    return out;
}

json_t *statement_file(const char *path, const struct digest *digest)
{
    OWNED_BUFFER name = {0};
    buffer_printf(&name, STATEMENT_FILE_PREFIX);
    text_append_lossy(&name, path, strlen(path));
    if (name.failed)
        return NULL;
    if (text_is_utf8(path, strlen(path)))
        return bare_resource(name.data, digest);
    return resource(name.data, digest, json_pack("{so}", "path", value_from_bytes(path)));
}

static json_t *encode_subjects(const struct entry *entry)
{
    json_t *subjects = json_pack("[oo]", bare_resource(STATEMENT_ARTIFACT, &entry->artifact),
                                 bare_resource(STATEMENT_STATE, &entry->state));
    for (size_t i = 0; i < json_array_size(entry->files); i++)
        value_push(&subjects, json_incref(json_array_get(entry->files, i)));
    return subjects;
}

json_t *statement_link(const struct entry_link *link)
{
    if (!entry_link_is_set(link))
        return json_null();
    return json_pack("{ss ss}", "id", link->id, "sha256", digest_hex(&link->digest).text);
}

static json_t *encode_internal(const struct entry *entry)
{
    json_t *out = json_object();
    value_set(&out, "version", json_integer(entry->version ?: STATEMENT_VERSION));
    value_set(&out, "kind", json_string(entry_kind_name(entry->kind)));
    value_set(&out, "origin", json_string(entry->origin));
    value_set(&out, "logIndex", json_integer((json_int_t)entry->log_index));
    value_set(&out, "logRoot", value_from_digest(&entry->log_root));
    value_set(&out, "channel", value_or_null(entry->channel));
    value_set(&out, "previous", statement_link(&entry->previous));
    value_set(&out, "parent", statement_link(&entry->parent));
    value_set(&out, "advanced", json_boolean(entry->advanced));
    value_set(&out, "subjectsComplete", json_boolean(entry->files_complete));
    if (entry_link_is_set(&entry->replays))
        value_set(&out, "replays", statement_link(&entry->replays));
    if (entry_link_is_set(&entry->merged))
        value_set(&out, "merged", statement_link(&entry->merged));
    if (entry_link_is_set(&entry->after_drop))
        value_set(&out, "afterDrop", statement_link(&entry->after_drop));
    if (entry->execution)
        value_set(&out, "execution", json_incref(entry->execution));
    return out;
}

static json_t *encode_input(const struct entry_input *input)
{
    OWNED_BUFFER name = {0};
    buffer_printf(&name, "inbox/%s", input->name);
    json_t *notes = json_pack("{ss so}", "type", tree_type_name(input->type), "from",
                              statement_link(&input->from));
    if (input->is_code)
        value_set(&notes, "code", json_true());
    return resource(name.failed ? NULL : name.data, &input->digest, notes);
}

static void push_parent_tree(json_t **list, const char *name, const struct entry *entry,
                             enum state_tree tree)
{
    struct optional_digest before = state_tree_before(entry, tree);
    if (before.present)
        value_push(list, entry->parent_omitted[tree]
                             ? resource(name, &before.digest, json_pack("{sb}", "omitted", true))
                             : bare_resource(name, &before.digest));
}

static json_t *encode_dependencies(const struct entry *entry)
{
    json_t *list = json_array();
    if (entry_link_is_set(&entry->parent))
        value_push(&list, bare_resource("parent", &entry->parent.digest));
    if (entry_link_is_set(&entry->merged))
        value_push(&list, bare_resource("merged", &entry->merged.digest));
    value_push(&list, bare_resource("parent-state", &entry->parent_state));
    push_parent_tree(&list, STATEMENT_PARENT_HOME, entry, STATE_HOME);
    push_parent_tree(&list, STATEMENT_PARENT_ROOT, entry, STATE_ROOT);
    if (entry->image)
        value_push(&list, json_incref(entry->image));
    if (entry->kind != ENTRY_RUN)
        return list;

    if (!entry->image)
        value_push(&list, json_pack("{ss ss s{sb}}", "name", "image", "uri",
                                    STATEMENT_IMAGE_PREFIX "host", "annotations", "pinned", false));
    value_push(&list, bare_resource("inbox", &entry->inbox));
    for (size_t i = 0; i < entry->input_count; i++)
        value_push(&list, encode_input(&entry->inputs[i]));
    if (entry->has_stdin)
        value_push(&list, bare_resource("stdin", &entry->stdin_digest));
    for (enum variable_setter setter = 0; setter < SETTER_COUNT; setter++)
        if (entry->values[setter].present)
            value_push(&list,
                       bare_resource(entry_values_name(setter), &entry->values[setter].digest));
    return list;
}

static json_t *encode_outcome(const struct entry_outcome *outcome)
{
    json_t *out = json_pack("{ss si}", "status", outcome->status, "exitCode", outcome->exit_code);
    value_set(&out, "signal", outcome->signal ? json_integer(outcome->signal) : json_null());
    value_set(&out, "error", value_or_null(outcome->error));
    value_set(&out, "wallMs", json_integer((json_int_t)outcome->wall_ms));
    value_set(&out, "cpuMs", json_integer((json_int_t)outcome->cpu_ms));
    value_set(&out, "peakMemory", json_integer((json_int_t)outcome->peak_memory));
    return json_pack("{ss ss so}", "name", "outcome", "uri", "urn:outseal:outcome", "annotations",
                     out);
}

static json_t *encode_byproducts(const struct entry *entry)
{
    json_t *list = json_array();
    if (entry->kind == ENTRY_RUN) {
        value_push(&list, encode_outcome(&entry->outcome));
        for (size_t i = 0; i < COUNT_OF(entry->streams); i++) {
            const struct entry_stream *stream = &entry->streams[i];
            json_t *sizes = json_pack("{sI sI sb}", "size", (json_int_t)stream->kept.size,
                                      "produced", (json_int_t)stream->produced, "cut", stream->cut);
            if (stream->cut)
                value_set(&sizes, "whole", value_from_digest(&stream->whole));
            if (stream->has_excerpt)
                value_set(&sizes, "excerpt", value_from_digest(&stream->excerpt));
            value_push(&list, resource(entry_stream_name(i), &stream->kept.digest, sizes));
        }
    }
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        struct optional_digest after = state_tree_of(entry, tree);
        if (after.present)
            value_push(&list, bare_resource(state_tree_name(tree), &after.digest));
    }
    if (entry->network)
        value_push(&list, resource("network", &entry->network_log, json_incref(entry->network)));
    if (entry->unresolved.present)
        value_push(&list, bare_resource("unresolved", &entry->unresolved.digest));
    if (entry->cell.present)
        value_push(&list, bare_resource("cell", &entry->cell.digest));
    if (entry->drill)
        value_push(&list, json_pack("{ss ss sO}", "name", "drill", "uri", "urn:outseal:drill",
                                    "annotations", entry->drill));
    json_t *items = entry->skipped ? json_incref(entry->skipped) : json_array();
    value_push(&list,
               json_pack("{ss ss s{sI so}}", "name", "skipped", "uri", "urn:outseal:skipped",
                         "annotations", "count", (json_int_t)entry->skipped_count, "items", items));
    return list;
}

int statement_encode(const struct entry *entry, struct buffer *to, struct error *err)
{
    json_t *definition = json_pack("{ss}", "buildType", STATEMENT_BUILD_TYPE);
    value_set(&definition, "externalParameters", json_incref(entry->request));
    value_set(&definition, "internalParameters", encode_internal(entry));
    value_set(&definition, "resolvedDependencies", encode_dependencies(entry));

    json_t *details = json_pack("{s{ss s{ss}}}", "builder", "id", "urn:outseal:broker", "version",
                                "outseal", OUTSEAL_VERSION);
    value_set(&details, "metadata",
              json_pack("{ss ss ss}", "invocationId", entry->self.id, "startedOn",
                        entry->started.text, "finishedOn", entry->finished.text));
    value_set(&details, "byproducts", encode_byproducts(entry));

    json_auto_t *statement = json_pack("{ss}", "_type", STATEMENT_TYPE);
    value_set(&statement, "subject", encode_subjects(entry));
    value_set(&statement, "predicateType", json_string(STATEMENT_PREDICATE_TYPE));
    value_set(&statement, "predicate",
              json_pack("{so so}", "buildDefinition", definition, "runDetails", details));
    return value_dump(statement, JSON_COMPACT, to, err);
}
