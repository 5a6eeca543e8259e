#include "broker/cli/entry_text.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "artifacts/tree/tree_layer.h"
#include "broker/channel/ref.h"
#include "broker/cli/cell_text.h"
#include "broker/cli/output.h"
#include "broker/core/exit_status.h"
#include "broker/grants/grant_text.h"
#include "broker/grants/read_only_hint.h"
#include "broker/view/describe.h"

enum {
    ROW_COMMAND_BYTES = 60,
};

struct units_text entry_text_count(uint64_t count)
{
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 " %s", count, count == 1 ? "entry" : "entries");
    return out;
}

/* If the run ended at this limit, names the flag that raises the limit. */
static void add_hint(struct buffer *line, const struct entry *entry, const char *status,
                     enum limit limit)
{
    const struct limit_rule *rule = &limit_rules[limit];
    const json_t *value = json_object_get(json_object_get(entry->request, "limits"), rule->field);
    if (strcmp(entry->outcome.status, status) == 0)
        buffer_printf(line, " (--%s is %s)", rule->flag,
                      rule->format((uint64_t)json_integer_value(value)).text);
}

/* The verdict of such an entry is only its status, and does not mention the session. */
static bool is_failed_session_end(const struct entry *entry)
{
    return session_entry_event(entry) == SESSION_EVENT_END && !status_is_success(&entry->outcome);
}

/* Names a merge's second parent, and its channel if the caller may read that entry. */
static void append_merged(const struct broker *broker, const struct entry *merge,
                          const char *prefix, struct buffer *to)
{
    OWNED_ENTRY other = {0};
    buffer_printf(to, "%s%s", prefix, merge->merged.id);
    if (ref_resolve(broker, digest_name(&merge->merged.digest).text, &other, &(struct error){0}) ==
            0 &&
        other.channel[0] && !other.imported)
        buffer_printf(to, " of %s", other.channel);
    if (digest_equal(&merge->state, &merge->parent_state) && merge->skipped_count == 0)
        buffer_printf(to, ", nothing to merge");
}

int entry_text_print_summary(const struct broker *broker, const struct entry *entry, FILE *to,
                             const char *prefix, struct error *err)
{
    uint64_t counts[CHANGE_KINDS];
    if (describe_counts(broker, entry, counts, err) < 0)
        return -1;
    OWNED_BUFFER line = {0};
    enum session_event event = session_entry_event(entry);
    buffer_printf(&line, "%s%s%s%s: %s%s", prefix, entry->self.id, entry->channel[0] ? " on " : "",
                  entry->channel, is_failed_session_end(entry) ? "session ended with " : "",
                  status_verdict(entry).text);
    if (entry->kind == ENTRY_RUN && event != SESSION_EVENT_START &&
        !status_is_our_fault(&entry->outcome))
        buffer_printf(&line, " after %s", units_time(entry->outcome.wall_ms).text);
    else if (entry->kind == ENTRY_MERGE)
        append_merged(broker, entry, " with ", &line);
    else if (entry->kind == ENTRY_RENAME)
        buffer_printf(&line, " from %s", entry_renamed_from(entry));
    else if (entry->kind == ENTRY_DROP)
        buffer_printf(&line, "; its last head was %s, which 'outseal fork' can bring back",
                      entry->previous.id);
    else if (entry->kind != ENTRY_RUN && entry->kind != ENTRY_PUT)
        buffer_printf(&line, " with the state of %s", entry->parent.id);
    if (event == SESSION_EVENT_COMMAND)
        buffer_printf(&line, " in a session");
    add_hint(&line, entry, "timeout", LIMIT_TIMEOUT);
    add_hint(&line, entry, "memory_limit", LIMIT_MEMORY);
    if (entry->outcome.error[0])
        buffer_printf(&line, " (%s)", entry->outcome.error);

    for (enum change_kind kind = 0; kind < CHANGE_KINDS; kind++)
        if (counts[kind] > 0)
            buffer_printf(&line, ", %" PRIu64 " %s", counts[kind], diff_kind_name(kind));
    if (!digest_equal(describe_base(broker, entry), &entry->parent_state))
        buffer_printf(&line, ", changes withheld");
    if (entry->skipped_count > 0)
        buffer_printf(&line, ", %" PRIu64 " %s ('outseal show' says why)", entry->skipped_count,
                      entry->kind == ENTRY_MERGE ? "not merged" : "skipped");
    if (entry->streams[0].cut || entry->streams[1].cut)
        buffer_printf(&line, ", log cut");
    if (entry->channel[0] && !entry->advanced)
        buffer_printf(&line, ", channel not moved");
    if (entry->advanced && !entry_link_is_set(&entry->previous))
        buffer_printf(&line, ", new channel");
    if (store_is_new(broker->store))
        buffer_printf(&line, ", new store at %s", store_path(broker->store));
    if (state_tree_replaced_home(entry))
        buffer_printf(&line, "; it started with an empty home, because a bundle left the home out "
                             "('outseal export --with home' includes it)");
    if (json_is_true(json_object_get(entry->request, "stdinFails")) &&
        !status_is_success(&entry->outcome))
        buffer_printf(&line, "; the code cannot read your stdin unless you add --stdin");
    if (read_only_hint_applies(broker, entry))
        buffer_printf(&line, "; the image is read-only unless you %s --writable-root",
                      event == SESSION_EVENT_NONE ? "add" : "start the session with");
    if (entry->network) {
        buffer_printf(&line, "; ");
        grant_text_network(entry->network, &line);
    }
    grant_text_missing(broker, entry, "; ", "", &line);
    if (buffer_check(&line, err) < 0)
        return -1;
    output_line(to, "%s", buffer_text(&line));
    return 0;
}

static void append_row_labels(const json_t *labelled, struct buffer *row)
{
    if (json_object_size(json_object_get(labelled, "labels")) == 0)
        return;
    buffer_printf(row, "%s[", row->size > 0 ? "  " : "");
    labels_append_text(labelled, row);
    buffer_printf(row, "]");
}

void entry_text_print_live_row(const json_t *run)
{
    OWNED_BUFFER what = {0};
    describe_command(run, ROW_COMMAND_BYTES, &what);
    append_row_labels(run, &what);
    const char *started = value_text(run, "started");
    output_line(stdout, "%s  %-19.19s%s  %-12s  %-8s  %s", value_text(run, "id"), started,
                started[0] ? "Z" : " ", json_string_value(json_object_get(run, "channel")) ?: "-",
                value_text(run, "status"), buffer_text(&what));
}

int entry_text_print_row(const struct broker *broker, const struct entry *entry, struct error *err)
{
    json_auto_t *description = NULL;
    if (describe_summary(broker, entry, &description, err) < 0)
        return -1;
    OWNED_BUFFER what = {0};
    if (session_entry_event(entry) == SESSION_EVENT_COMMAND)
        buffer_printf(&what, "(session) ");
    if (is_failed_session_end(entry))
        buffer_printf(&what, "(session ended)");
    OWNED_SCRIPT script = {0};
    if (script_read(broker->store, entry, &script, err) < 0)
        return -1;
    if (script.text.size > 0 && script.is_among_words) {
        describe_command(description, ROW_COMMAND_BYTES, &what);
        buffer_printf(&what, ": ");
        script_append_line(&script, ROW_COMMAND_BYTES, &what);
    } else if (script.text.size > 0) {
        buffer_printf(&what, "%s: ", entry->cell.present ? "cell" :
                      json_string_value(json_array_get(json_object_get(description, "argv"), 0))
                          ?: "");
        script_append_line(&script, ROW_COMMAND_BYTES, &what);
    } else if (entry->cell.present) {
        buffer_printf(&what, "cell");
    } else {
        describe_command(description, ROW_COMMAND_BYTES, &what);
    }
    if (entry->drill) {
        buffer_truncate(&what, 0);
        buffer_printf(&what, "(drill)");
    }
    if (entry->kind == ENTRY_FORK || entry->kind == ENTRY_RESET || entry->kind == ENTRY_IMPORT)
        buffer_printf(&what, "from %s", entry->parent.id);
    if (entry->kind == ENTRY_MERGE)
        append_merged(broker, entry, "with ", &what);
    if (entry->kind == ENTRY_RENAME)
        buffer_printf(&what, "from %s", entry_renamed_from(entry));
    if (entry_renamed_to(entry)[0])
        buffer_printf(&what, "for a rename to %s", entry_renamed_to(entry));
    if (entry->kind == ENTRY_PRUNE)
        buffer_printf(&what, "released %s",
                      entry_text_count(value_number(description, "released")).text);
    if (entry->kind == ENTRY_KEY)
        buffer_printf(&what, "%s %s", value_text(entry->request, "action"), entry->signer.text);
    append_row_labels(entry->request, &what);
    /* The verdict of a session's start or end is wider than its column, and usually ends the row.
     */
    bool ends_row = what.size == 0 && entry->advanced && entry->kind == ENTRY_RUN;
    output_line(stdout, "%s  %.19sZ  %-12s  %-12s%s%s%s", entry->self.id, entry->started.text,
                entry->channel[0] ? entry->channel : "-", status_verdict(entry).text,
                ends_row ? "" : "  ",
                entry_link_is_set(&entry->replays)      ? "(replay) "
                : entry->channel[0] && !entry->advanced ? "(not advanced) "
                                                        : "",
                buffer_text(&what));
    return buffer_check(&what, err);
}

void entry_text_print_drill(const struct entry *entry, const char *margin)
{
    const json_t *rows = json_object_get(entry->drill, "probes");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        output_line(stdout, "%s%-8s %-16s %s", margin, value_text(row, "result"),
                    value_text(row, "name"), value_text(row, "tries"));
    }
}

static void print_field(const char *label, const char *text)
{
    if (text[0])
        output_line(stdout, "%-10s %s", label, text);
}

static void print_labels(const json_t *description)
{
    OWNED_BUFFER line = {0};
    labels_append_text(description, &line);
    print_field("labels", buffer_text(&line));
}

void entry_text_print_live(const json_t *run)
{
    static const char *const fields[] = {"id", "status", "channel", "session", "started", "caller"};
    OWNED_BUFFER command = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        print_field(fields[i], value_text(run, fields[i]));
    print_labels(run);
    describe_command(run, SIZE_MAX, &command);
    print_field("command", buffer_text(&command));
    output_line(stdout, "%-10s 'outseal logs -f %s' follows it", "output", value_text(run, "id"));
}

static void print_run(const struct entry *entry, const json_t *description)
{
    OWNED_BUFFER line = {0};
    describe_session(entry, &line);
    print_field("session", buffer_text(&line));
    buffer_truncate(&line, 0);
    describe_pause(entry, &line);
    print_field("pause", buffer_text(&line));
    buffer_truncate(&line, 0);
    describe_command(description, SIZE_MAX, &line);
    print_field("command", buffer_text(&line));
    buffer_truncate(&line, 0);
    value_to_bytes(json_object_get(entry->request, "cwd"), &line);
    print_field("cwd", buffer_text(&line));
    buffer_truncate(&line, 0);
    describe_variables(description, SIZE_MAX, &line);
    print_field("variables", buffer_text(&line));
    const json_t *code = json_object_get(description, "code");
    if (json_is_object(code))
        output_line(stdout, "%-10s %s %s", "code", value_text(code, "name"),
                    value_text(code, "digest"));
    print_field("stdin", value_text(description, "stdin"));
    buffer_truncate(&line, 0);
    describe_container(entry, &line);
    print_field("container", buffer_text(&line));
    buffer_truncate(&line, 0);
    grant_text_grants(json_object_get(description, "grants"), &line);
    print_field("grants", buffer_text(&line));
    if (entry->network) {
        buffer_truncate(&line, 0);
        grant_text_network(entry->network, &line);
        print_field("network", buffer_text(&line));
    }
    entry_text_print_drill(entry, "drill      ");
    output_line(stdout, "%-10s %s, %s of CPU, %s of memory", "usage",
                units_time(entry->outcome.wall_ms).text, units_time(entry->outcome.cpu_ms).text,
                units_size(entry->outcome.peak_memory).text);
    for (const struct limit_rule *rule = limit_rules; rule < limit_rules + LIMIT_COUNT; rule++) {
        const json_t *limit = json_object_get(json_object_get(description, "limits"), rule->field);
        output_line(stdout, "%-10s %s %s (%s)", rule == limit_rules ? "limits" : "", rule->flag,
                    rule->format(value_number(limit, "value")).text, value_text(limit, "enforced"));
    }
    for (size_t i = 0; i < entry->input_count; i++) {
        const struct entry_input *input = &entry->inputs[i];
        if (input->is_code)
            continue;
        output_line(stdout, "%-10s %s %s from %s", "input", input->name,
                    digest_name(&input->digest).text,
                    entry_link_is_set(&input->from)
                        ? input->from.id
                        : describe_outside_source(
                              json_array_get(json_object_get(description, "inputs"), i)));
    }
}

static void print_home_and_root(const struct entry *entry)
{
    if (state_tree_replaced_home(entry))
        print_field("home", "empty at the start, because a bundle left out its parent's");
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        struct digest files = state_tree_files(entry, tree);
        const char *name = state_tree_name(tree);
        if (state_tree_was_written(entry, tree))
            output_line(stdout, "%-10s %s, changed; 'outseal ls --tree %s %s' lists it", name,
                        digest_name(&files).text, name, entry->self.id);
    }
}

static void print_omitted(const json_t *parts)
{
    OWNED_BUFFER names = {0};
    for (size_t i = 0; i < json_array_size(parts); i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "",
                      json_string_value(json_array_get(parts, i)));
    if (names.size > 0)
        output_line(stdout, "%-10s %s: left out of the bundle that brought it", "omitted",
                    names.data);
}

static void print_paths(const json_t *items, const char *label, const char *note, bool cut)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        output_line(stdout, "%-10s %s: %s", i == 0 ? label : "", value_text(item, note),
                    value_text(item, "path"));
    }
    if (cut && json_array_size(items) == 0)
        output_line(stdout, "%-10s withheld", label);
    else if (cut)
        output_line(stdout, "%-10s and more", "");
}

/* Each line gets a margin, so that output cannot pass for a field. */
static void print_text(const char *name, const char *at, size_t left)
{
    for (; left > 0; name = "") {
        const char *end = memchr(at, '\n', left);
        size_t size = end ? (size_t)(end - at) : left;
        OWNED_BUFFER line = {0};
        text_append_escaped(&line, at, size);
        output_line(stdout, "%-10s | %s", name, buffer_text(&line));
        at += size + (end ? 1 : 0);
        left -= size + (end ? 1 : 0);
    }
}

static void print_cell(const struct entry *entry, const json_t *description)
{
    const json_t *cell = json_object_get(description, "cell");
    const json_t *text = json_object_get(cell, "text");
    const json_t *kept = json_object_get(cell, "kept");
    OWNED_BUFFER names = {0};
    OWNED_BUFFER notes = {0};
    const char *absence = cell_text_explain_absence(description);
    if (absence) {
        print_field("cell", absence);
        return;
    }
    print_text("value", json_string_value(text), json_string_length(text));
    print_field("exception", value_text(json_object_get(cell, "exception"), "name"));
    for (size_t i = 0; i < json_array_size(kept); i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "",
                      json_string_value(json_array_get(kept, i)));
    print_field("kept", buffer_text(&names));
    cell_text_list_notes(
        entry, cell,
        json_is_true(json_object_get(json_object_get(description, "truncated"), "cell")), &notes);
    for (const char *note = NULL; (note = buffer_next_item(&notes, note));)
        print_field(note == notes.data ? "cell" : "", note);
}

int entry_text_print_details(const struct broker *broker, const struct entry *entry,
                             struct error *err)
{
    static const char *const fields[] = {"error",   "channel",  "previous",  "parent",  "merged",
                                         "replays", "retired",  "successor", "started", "signer",
                                         "entry",   "artifact", "state"};
    json_auto_t *description = NULL;
    OWNED_SCRIPT script = {0};
    if (describe_entry(broker, entry, &description, err) < 0 ||
        script_read(broker->store, entry, &script, err) < 0)
        return -1;
    print_field("id", entry->self.id);
    print_field(entry->kind == ENTRY_RUN ? "outcome" : "kind", status_verdict(entry).text);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        print_field(fields[i], value_text(description, fields[i]));
    print_field("old name", entry_renamed_from(entry));
    print_field("new name", entry_renamed_to(entry));
    print_labels(description);
    print_home_and_root(entry);
    print_field("advanced", entry->advanced ? "yes" : "no");
    print_field("imported", entry->imported ? "yes; its channel is another store's" : "");
    print_field("pruned", json_is_true(json_object_get(description, "pruned"))
                              ? "yes; its files, inputs and output may be gone"
                              : "");
    print_omitted(json_object_get(description, "omitted"));
    if (entry->kind == ENTRY_PRUNE)
        print_field("released", entry_text_count(value_number(description, "released")).text);
    if (entry->kind == ENTRY_IMPORT)
        print_field("brought", entry_text_count(value_number(description, "brought_count")).text);
    if (entry->kind == ENTRY_RUN)
        print_run(entry, description);

    const json_t *skipped = json_object_get(description, "skipped");
    print_paths(
        json_object_get(description, "changes"), "changes", "change",
        json_is_true(json_object_get(json_object_get(description, "truncated"), "changes")));
    print_paths(skipped, "skipped", "reason", entry->skipped_count > json_array_size(skipped));
    print_text("script", script.text.data, script.text.size);
    for (size_t i = 0; i < COUNT_OF(entry->streams); i++) {
        const json_t *text = json_object_get(description, entry_stream_name(i));
        print_text(entry_stream_name(i), json_string_value(text), json_string_length(text));
    }
    print_cell(entry, description);
    return 0;
}

int entry_text_print_json(const struct broker *broker, const struct entry *entry, struct error *err)
{
    json_auto_t *description = NULL;
    if (describe_entry(broker, entry, &description, err) < 0)
        return -1;
    return output_json(TAKE(description), err);
}

void entry_text_print_conflicts(const json_t *paths)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        output_line(stderr, "conflict  %s: %s", value_text(json_array_get(paths, i), "path"),
                    value_text(json_array_get(paths, i), "reason"));
}

const char *entry_text_whiteout_note(enum state_tree tree, const char *name)
{
    if (tree != STATE_ROOT || !tree_layer_is_mark(name))
        return "";
    return strcmp(name, WHITEOUT_OPAQUE) == 0 ? "  (hides the image's files in this folder)"
                                              : "  (marks a deletion from the image)";
}
