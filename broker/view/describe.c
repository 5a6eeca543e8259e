#include "broker/view/describe.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/log/imports.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "base/text.h"
#include "broker/channel/missing_content.h"
#include "broker/core/caller_scope.h"
#include "broker/core/exit_status.h"
#include "broker/grants/network.h"
#include "broker/grants/private_variables.h"
#include "broker/grants/unresolved.h"
#include "broker/view/describe_cell.h"

enum {
    MAX_INLINE_TEXT = LOG_EXCERPT_BYTES,
    MAX_INLINE_PATH_BYTES = 256 * 1024,
};

void describe_bytes(json_t **object, const char *key, const char *text)
{
    size_t size = strlen(text);
    value_set(object, key, value_from_lossy(text, size));
    if (text_is_utf8(text, size))
        return;
    char exact[64];
    snprintf(exact, sizeof exact, "%s_base64", key);
    value_set(object, exact, value_from_base64(text, size));
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *digest_string(const struct digest *digest)
{
    return json_string(digest_name(digest).text);
}

static json_t *digest_or_null(const struct optional_digest *digest)
{
    return digest->present ? digest_string(&digest->digest) : json_null();
}

json_t *describe_change(const struct change *change)
{
    const struct tree_entry *entry = change->entry;
    bool has_content = diff_writes_file(change);
    json_t *out = json_object();
    describe_bytes(&out, "path", change->path);
    value_set(&out, "change", json_string(diff_kind_name(change->kind)));
    value_set(&out, "size", has_content ? number(entry->size) : json_null());
    value_set(&out, "digest", has_content ? digest_string(&entry->digest) : json_null());
    if (entry->type != NODE_FILE)
        value_set(&out, "type", json_string(tree_type_name(entry->type)));
    return out;
}

json_t *describe_paths(const struct skipped *list)
{
    json_t *items = json_array();
    for (const char *path = NULL, *reason = NULL; skipped_next(list, &path, &reason);) {
        json_t *item = json_object();
        describe_bytes(&item, "path", path);
        value_set(&item, "reason", json_string(reason));
        value_push(&items, item);
    }
    return items;
}

json_t *describe_file(const char *path, const struct tree_entry *entry)
{
    bool file = entry->type == NODE_FILE;
    bool link = entry->type == NODE_LINK;
    json_t *out = json_object();
    describe_bytes(&out, "name", entry->name);
    describe_bytes(&out, "path", path);
    value_set(&out, "type", json_string(tree_type_name(entry->type)));
    value_set(&out, "mode", link ? json_null() : json_sprintf("%04o", entry->mode));
    value_set(&out, "size", file ? number(entry->size) : json_null());
    value_set(&out, "mtime", file ? json_string(clock_format(entry->mtime).text) : json_null());
    value_set(&out, "digest", link ? json_null() : digest_string(&entry->digest));
    if (link)
        describe_bytes(&out, "target", entry->target);
    return out;
}

int describe_argv(struct store *store, const struct entry *entry, json_t **out, struct error *err)
{
    json_auto_t *signed_words = NULL;
    if (entry_list(store, entry, "argv", &signed_words, err) < 0)
        return -1;
    json_t *words = json_array();
    for (size_t i = 0; i < json_array_size(signed_words); i++) {
        OWNED_BUFFER word = {0};
        bool valid = value_to_bytes(json_array_get(signed_words, i), &word);
        value_push(&words, valid ? value_from_lossy(word.data, word.size) : NULL);
    }
    value_set(out, "argv", words);
    return 0;
}

static json_t *describe_network(const struct entry *entry)
{
    json_t *out = entry->network ? json_copy(entry->network) : json_null();
    if (entry->network)
        value_set(&out, "digest", digest_string(&entry->network_log));
    return out;
}

static json_t *describe_pinned_image(const struct image *image)
{
    json_t *out = json_pack("{ss sb so so so ss}", "name", image->name, "pinned", true, "digest",
                            digest_string(&image->digest), "id", digest_string(&image->id), "tree",
                            image->has_tree ? digest_string(&image->tree) : json_null(), "built",
                            image->built.text);
    if (entry_link_is_set(&image->source))
        value_set(&out, "from", json_string(image->source.id));
    return out;
}

json_t *describe_stored_image(const struct image *image)
{
    json_t *out = describe_pinned_image(image);
    value_set(&out, "age_seconds", number(image_age_ms(image) / 1000));
    value_set(&out, "size", number(image->size));
    value_set(&out, "source",
              json_string(image->pulled                       ? "registry"
                          : entry_link_is_set(&image->source) ? "commit"
                                                              : "file"));
    value_set(&out, "fetched", json_string(image->fetched.text));
    return out;
}

static json_t *describe_image(const struct entry *entry)
{
    struct image image = {0};
    if (image_from_resource(entry->image, &image))
        return describe_pinned_image(&image);
    return json_pack("{ss sb}", "name", entry->image ? "" : IMAGE_HOST, "pinned",
                     entry->image != NULL);
}

static json_t *describe_link(const struct broker *broker, const struct entry_link *link)
{
    return value_or_null(caller_name_link(broker, link).text);
}

json_t *describe_channel(const struct entry *head)
{
    return json_pack("{ss ss so ss}", "name", head->channel, "head", head->self.id, "state",
                     digest_string(&head->state), "updated", head->finished.text);
}

json_t *describe_labels(const struct entry *entry)
{
    json_t *labels = json_object_get(entry->request, "labels");
    return json_is_object(labels) ? json_incref(labels) : json_object();
}

json_t *describe_outcome(const struct broker *broker, const struct entry *entry)
{
    const struct entry_outcome *outcome = &entry->outcome;
    json_t *out = json_pack("{ss ss}", "id", entry->self.id, "kind", entry_kind_name(entry->kind));
    value_set(&out, "channel", value_or_null(entry->channel));
    value_set(&out, "previous",
              entry->kind == ENTRY_RENAME ? describe_link(broker, &entry->previous)
                                          : value_or_null(entry->previous.id));
    value_set(&out, "parent", describe_link(broker, &entry->parent));
    value_set(&out, "merged", describe_link(broker, &entry->merged));
    value_set(&out, "labels", describe_labels(entry));
    value_set(&out, "advanced", json_boolean(entry->advanced));
    /* An entry that ran nothing is shown as a success, so that a client can use the same test for
     * every kind. */
    bool unknown = entry->kind == ENTRY_UNKNOWN;
    value_set(&out, "status",
              json_string(entry->kind == ENTRY_RUN ? outcome->status
                          : unknown                ? "unknown"
                                                   : "exited"));
    value_set(&out, "exit_code", json_integer(unknown ? EXIT_REFUSED : outcome->exit_code));
    value_set(&out, "signal", outcome->signal ? json_integer(outcome->signal) : json_null());
    value_set(&out, "error", value_or_null(outcome->error));
    value_set(&out, "entry", digest_string(&entry->self.digest));
    value_set(&out, "artifact", digest_string(&entry->artifact));
    value_set(&out, "state", digest_string(&entry->state));
    value_set(&out, "home", digest_or_null(&entry->home));
    value_set(&out, "root", digest_or_null(&entry->root));
    value_set(&out, "started", json_string(entry->started.text));
    value_set(&out, "finished", json_string(entry->finished.text));
    value_set(&out, "signer", json_string(entry->signer.text));
    value_set(&out, "imported", json_boolean(entry->imported));
    value_set(&out, "replays", describe_link(broker, &entry->replays));
    value_set(&out, "session", value_or_null(session_entry_id(entry)));
    value_set(&out, "session_event",
              value_or_null(session_entry_event_name(session_entry_event(entry))));
    value_set(&out, "session_ended", value_or_null(session_entry_end_reason(entry)));
    value_set(&out, "pause", value_or_null(session_entry_pause(entry)));
    value_set(&out, "grants",
              json_incref(json_object_get(entry->request, "grants")) ?: json_null());
    value_set(&out, "caller", value_or_null(value_text(entry->request, "caller")));
    value_set(&out, "network", describe_network(entry));
    value_set(&out, "usage",
              json_pack("{so so so}", "wall_ms", number(outcome->wall_ms), "cpu_ms",
                        number(outcome->cpu_ms), "peak_memory", number(outcome->peak_memory)));
    if (entry->kind == ENTRY_PRUNE)
        value_set(&out, "released", number(value_number(entry->request, "count")));
    if (entry_renamed_from(entry)[0])
        value_set(&out, "renamed_from", json_string(entry_renamed_from(entry)));
    if (entry_renamed_to(entry)[0])
        value_set(&out, "renamed_to", json_string(entry_renamed_to(entry)));
    struct rotation half;
    if (rotation_read(entry, &half)) {
        value_set(&out, "retired", json_string(public_key_id(&half.retired).text));
        value_set(&out, "successor", json_string(public_key_id(&half.successor).text));
    }
    return out;
}

int describe_summary(const struct broker *broker, const struct entry *entry, json_t **out,
                     struct error *err)
{
    *out = describe_outcome(broker, entry);
    if (describe_argv(broker->store, entry, out, err) < 0)
        return -1;
    return *out ? 0 : error_memory(err);
}

static int add_connection(void *list, json_t *connection, struct error *err)
{
    return json_array_append(list, connection) < 0 ? error_memory(err) : 0;
}

int describe_granted(const struct broker *broker, const struct entry *entry, json_t **out,
                     struct error *err)
{
    json_auto_t *connections = json_array();
    if (describe_summary(broker, entry, out, err) < 0 ||
        network_visit(broker, entry, add_connection, connections, err) < 0)
        return -1;
    value_set(out, "connections", TAKE(connections));
    return *out ? 0 : error_memory(err);
}

static int describe_stream(const struct broker *broker, const struct entry *entry, size_t which,
                           json_t **out, json_t **truncated, struct error *err)
{
    const struct entry_stream *stream = &entry->streams[which];
    OWNED_BUFFER text = {0};
    bool absent = entry->kind == ENTRY_RUN &&
                  output_excerpt_read(broker->store, stream, MAX_INLINE_TEXT, &text, err) < 0;
    if (absent && missing_content_tolerate(broker, entry, &stream->kept.digest, err) < 0)
        return error_wrap(err, "%s", entry_stream_name(which));
    if (absent)
        buffer_truncate(&text, 0);
    value_set(out, entry_stream_name(which), value_from_lossy(text.data, text.size));
    value_set(truncated, entry_stream_name(which),
              json_boolean(stream->kept.size > text.size || stream->kept.size > MAX_INLINE_TEXT ||
                           stream->cut));
    return 0;
}

struct change_list {
    json_t *items;
    size_t path_bytes;
};

static int add_change(void *context, const struct change *change, struct error *err)
{
    struct change_list *list = context;
    list->path_bytes += strlen(change->path);
    if (json_array_size(list->items) == DESCRIBE_MAX_ITEMS ||
        list->path_bytes > MAX_INLINE_PATH_BYTES)
        return DIFF_STOP;
    value_push(&list->items, describe_change(change));
    return list->items ? 0 : error_memory(err);
}

static int count_change(void *counts, const struct change *change, struct error *err)
{
    ((uint64_t *)counts)[change->kind]++;
    return 0;
}

const struct digest *describe_base(const struct broker *broker, const struct entry *entry)
{
    return missing_content_hides_parent(broker, entry) ? &entry->state : &entry->parent_state;
}

int describe_counts(const struct broker *broker, const struct entry *entry,
                    uint64_t counts[CHANGE_KINDS], struct error *err)
{
    memset(counts, 0, CHANGE_KINDS * sizeof *counts);
    return diff_states(broker->store, describe_base(broker, entry), &entry->state, count_change,
                       counts, err);
}

static int describe_skipped(struct store *store, const struct entry *entry, json_t **out,
                            struct error *err)
{
    json_auto_t *all = NULL;
    if (value_unspill(store, entry->skipped, &all, err) < 0)
        return -1;
    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(all) && i < DESCRIBE_MAX_ITEMS; i++) {
        OWNED_BUFFER path = {0};
        json_t *item = json_object();
        value_to_bytes(json_object_get(json_array_get(all, i), "path"), &path);
        describe_bytes(&item, "path", buffer_text(&path));
        value_set(&item, "reason", json_incref(json_object_get(json_array_get(all, i), "reason")));
        value_push(&items, item);
    }
    value_set(out, "skipped", items);
    value_set(out, "skipped_count", number(entry->skipped_count));
    return 0;
}

static int describe_env(const struct broker *broker, const struct entry *entry, json_t **out,
                        struct error *err)
{
    OWNED_BUFFER environment = {0};
    if (variables_show(broker, entry, &environment, err) < 0)
        return -1;
    json_t *list = json_array();
    for (const char *variable = NULL; (variable = buffer_next_item(&environment, variable));)
        value_push(&list, value_from_lossy(variable, strlen(variable)));
    value_set(out, "env", list);
    return 0;
}

static int describe_code(struct store *store, const struct entry *entry, json_t **out,
                         struct error *err)
{
    const struct entry_input *code = entry_code(entry);
    if (!code) {
        value_set(out, "code", json_null());
        return 0;
    }
    OWNED_TREE inbox = {0};
    if (tree_load(store, &entry->inbox, &inbox, err) < 0)
        return error_wrap(err, "/inbox");
    const struct tree_entry *file = tree_find(&inbox, code->name);
    if (!file || !digest_equal(&file->digest, &code->digest))
        return error_set(err, ERROR_DAMAGED, "its inbox is not its list of inputs");
    value_set(out, "code",
              json_pack("{ss so so}", "name", code->name, "digest", digest_string(&code->digest),
                        "size", number(file->size)));
    return 0;
}

int describe_inputs(const struct broker *broker, const struct entry *entry, json_t **out,
                    struct error *err)
{
    json_auto_t *asked = NULL;
    if (entry_list(broker->store, entry, "inputs", &asked, err) < 0)
        return -1;
    json_t *inputs = json_array();
    for (size_t i = 0; i < entry->input_count; i++) {
        const struct entry_input *input = &entry->inputs[i];
        const json_t *request = json_array_get(asked, i);
        OWNED_BUFFER path = {0};
        json_t *item = json_pack(
            "{ss ss so so}", "name", input->name, "type", tree_type_name(input->type), "digest",
            digest_string(&input->digest), "from", describe_link(broker, &input->from));
        if (strcmp(value_text(request, "source"), "caller") == 0)
            value_set(&item, "sent", json_true());
        if (strcmp(value_text(request, "source"), "outseal") == 0)
            value_set(&item, "runner", json_true());
        if (input->is_code)
            value_set(&item, "code", json_true());
        if (caller_sees_link(broker, &input->from) &&
            value_to_bytes(json_object_get(request, "path"), &path))
            describe_bytes(&item, "path", buffer_text(&path));
        if (json_object_get(request, "url"))
            value_set(&item, "url", json_string(value_text(request, "url")));
        value_push(&inputs, item);
    }
    value_set(out, "inputs", inputs);
    value_set(out, "stdin", entry->has_stdin ? digest_string(&entry->stdin_digest) : json_null());
    if (describe_env(broker, entry, out, err) < 0 ||
        describe_code(broker->store, entry, out, err) < 0)
        return -1;
    return *out ? 0 : error_memory(err);
}

static int describe_import(struct store *store, const struct entry *entry, json_t **out,
                           struct error *err)
{
    OWNED_BUFFER links = {0};
    if (imports_list(store, entry, &links, err) < 0)
        return -1;
    json_t *ids = json_array();
    BUFFER_EACH (const struct entry_link, link, &links)
        if (json_array_size(ids) < DESCRIBE_MAX_ITEMS)
            value_push(&ids, json_string(link->id));
    value_set(out, "brought", ids);
    value_set(out, "brought_count", number(links.size / sizeof(struct entry_link)));
    return 0;
}

static void describe_run(const struct entry *entry, json_t **out)
{
    json_t *logs = json_object();
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++) {
        const struct entry_stream *stream = &entry->streams[i];
        value_set(&logs, entry_stream_name(i),
                  json_pack("{so so so}", "digest", digest_string(&stream->kept.digest), "size",
                            number(stream->kept.size), "produced", number(stream->produced)));
    }
    value_set(out, "logs", logs);
    value_set(out, "home_omitted", json_boolean(state_tree_replaced_home(entry)));

    const json_t *values = json_object_get(entry->request, "limits");
    const json_t *means = json_object_get(entry->execution, "enforcement");
    json_t *limits = json_object();
    for (const struct limit_rule *rule = limit_rules; rule < limit_rules + LIMIT_COUNT; rule++)
        value_set(&limits, rule->field,
                  json_pack("{sO? sO?}", "value", json_object_get(values, rule->field), "enforced",
                            json_object_get(means, rule->field)));
    value_set(out, "limits", limits);
    value_set(out, "image", describe_image(entry));
    value_set(out, "engine", value_or_null(value_text(entry->execution, "engine")));
    value_set(out, "runtime", value_or_null(value_text(entry->execution, "runtime")));
    value_set(out, "worker",
              json_incref(json_object_get(entry->execution, "worker")) ?: json_null());
    if (entry->drill)
        value_set(out, "drill", json_incref(entry->drill));
}

int describe_entry(const struct broker *broker, const struct entry *entry, json_t **out,
                   struct error *err)
{
    if (describe_summary(broker, entry, out, err) < 0)
        return -1;
    json_auto_t *truncated = json_object();
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++)
        if (describe_stream(broker, entry, i, out, &truncated, err) < 0)
            return -1;
    json_auto_t *cell = NULL;
    json_auto_t *unresolved = NULL;
    bool cell_is_cut;
    if (describe_cell(broker, entry, &cell, &cell_is_cut, err) < 0 ||
        unresolved_load(broker, entry, &unresolved, err) < 0)
        return -1;
    value_set(out, "cell", TAKE(cell));
    if (entry->cell.present)
        value_set(&truncated, "cell", json_boolean(cell_is_cut));
    if (json_array_size(unresolved) > 0)
        value_set(out, "unresolved", TAKE(unresolved));

    struct change_list changes = {.items = json_array()};
    const struct digest *base = describe_base(broker, entry);
    int stopped = diff_states(broker->store, base, &entry->state, add_change, &changes, err);
    value_set(out, "changes", changes.items);
    value_set(&truncated, "changes",
              json_boolean(stopped || !digest_equal(base, &entry->parent_state)));
    value_set(out, "truncated", TAKE(truncated));
    int pruned = stopped < 0 ? -1 : missing_content_is_pruned(broker, entry, err);
    unsigned omitted;
    if (pruned < 0 || describe_skipped(broker->store, entry, out, err) < 0 ||
        missing_content_find_omitted(broker, entry, &omitted, err) < 0)
        return -1;
    value_set(out, "pruned", json_boolean(pruned));
    value_set(out, "omitted", entry_parts_to_json(omitted));
    value_set(out, "code", json_null());
    if (entry->kind == ENTRY_RUN)
        describe_run(entry, out);
    if ((entry->kind == ENTRY_RUN && describe_inputs(broker, entry, out, err) < 0) ||
        (entry->kind == ENTRY_IMPORT && describe_import(broker->store, entry, out, err) < 0))
        return -1;
    return *out ? 0 : error_memory(err);
}
