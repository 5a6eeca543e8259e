#include "broker/report/entry_section.h"

#include <string.h>

#include "artifacts/patch/text_merge.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "base/text.h"
#include "broker/channel/missing_content.h"
#include "broker/core/caller_scope.h"
#include "broker/core/exit_status.h"
#include "broker/grants/environment.h"
#include "broker/grants/grant_text.h"
#include "broker/grants/network.h"
#include "broker/grants/private_variables.h"
#include "broker/report/cell_section.h"
#include "broker/report/change_table.h"
#include "broker/report/diff_section.h"
#include "broker/report/html.h"
#include "broker/view/describe.h"

enum {
    LINE_COMMAND_BYTES = 160,
    LINE_LABELS = 2,
    /* This bounds each of the command, the variables, the code and the logs. */
    BLOCK_BYTES = 16 * 1024,
};

struct card {
    const struct broker *broker;
    const struct entry *entry;
    struct page_budget *budget;
    json_t *summary;
    struct script script;
    struct buffer *page;
};

static void card_free(struct card *card)
{
    json_decref(card->summary);
    script_free(&card->script);
}

static bool has_command(const struct entry *entry)
{
    return entry->kind == ENTRY_RUN && !session_event_is_start_or_end(session_entry_event(entry));
}

static bool has_readable_script(const struct card *card)
{
    return card->script.text.size > 0 && text_merge_is_text(&card->script.text);
}

/* The start of a script says more than the path that it was given in /inbox. A command that has any
 * other argument is kept whole, because that argument may be what runs. */
static void describe_script(const struct card *card, size_t most, struct buffer *to)
{
    const json_t *argv = json_object_get(card->summary, "argv");
    const char *program = json_string_value(json_array_get(argv, 0)) ?: "";
    const char *name = strrchr(program, '/') ? strrchr(program, '/') + 1 : program;
    const char *last = json_string_value(json_array_get(argv, 1)) ?: "";
    bool names_script = strncmp(last, "/inbox/", strlen("/inbox/")) == 0 &&
                        strcmp(last + strlen("/inbox/"), card->script.name) == 0;
    if (card->entry->cell.present)
        buffer_printf(to, "cell");
    else if (json_array_size(argv) == 1 || (json_array_size(argv) == 2 && names_script))
        buffer_append(to, name, text_complete_size(name, strnlen(name, most)));
    else
        describe_command(card->summary, most, to);
    buffer_printf(to, ": ");
    script_append_line(&card->script, most, to);
}

static void describe_merge(const struct card *card, struct buffer *to)
{
    OWNED_ENTRY other = {0};
    const struct entry_link *merged = &card->entry->merged;
    if (broker_read(card->broker, &merged->digest, &other, &(struct error){0}) < 0 ||
        !caller_sees(card->broker, &other))
        buffer_printf(to, "The files of another entry, merged in");
    else
        buffer_printf(to, "The files of %s, merged in",
                      other.channel[0] && !other.imported ? other.channel : other.self.id);
}

/* Appends the entry's command, or a description if it has no command. */
static void describe_action(const struct card *card, size_t most, struct buffer *to)
{
    static const char *const actions[] = {
        [ENTRY_PUT] = "Files put in from outside",
        [ENTRY_FORK] = "A new channel, at its parent's state",
        [ENTRY_RESET] = "The channel, set to its parent's state",
        [ENTRY_IMPORT] = "A bundle, taken in from another store",
        [ENTRY_KEY] = "The log, handed to a new key",
        [ENTRY_PRUNE] = "The content of earlier entries, released",
        [ENTRY_DROP] = "The channel, dropped",
        [ENTRY_UNKNOWN] = "An entry from a later version of Outseal",
    };
    enum session_event event = session_entry_event(card->entry);
    if (event == SESSION_EVENT_COMMAND)
        buffer_printf(to, "(session) ");
    if (has_command(card->entry) && has_readable_script(card))
        describe_script(card, most, to);
    else if (card->entry->cell.present)
        buffer_printf(to, "cell");
    else if (has_command(card->entry))
        describe_command(card->summary, most, to);
    else if (card->entry->kind == ENTRY_MERGE)
        describe_merge(card, to);
    else if (card->entry->kind == ENTRY_RENAME)
        buffer_printf(to, "The channel, renamed from %s", entry_renamed_from(card->entry));
    else if (entry_renamed_to(card->entry)[0])
        buffer_printf(to, "The channel, renamed to %s", entry_renamed_to(card->entry));
    else if (event == SESSION_EVENT_START)
        buffer_printf(to, "A container, kept alive for the commands that follow");
    else if (event == SESSION_EVENT_END)
        buffer_printf(to, "The session's end, with what it wrote since its last command");
    else
        buffer_printf(to, "%s", actions[card->entry->kind]);
}

static int tolerate(int result, const struct error *err)
{
    return result < 0 && err->kind != ERROR_DAMAGED ? -1 : 0;
}

/* Adds up to `most` of the entry's labels. */
static void add_labels(const struct entry *entry, size_t most, struct buffer *page)
{
    json_t *labels = json_object_get(entry->request, "labels");
    void *label = json_object_iter(labels);
    for (size_t i = 0; label && i < most; i++, label = json_object_iter_next(labels, label))
        html_add(page, "<span class=\"label\">%s=%s</span>", json_object_iter_key(label),
                 json_string_value(json_object_iter_value(label)) ?: "");
    if (label)
        html_add(page, "<span class=\"label more\">\u2026</span>");
}

int card_add_line(const struct broker *broker, const struct entry *entry, struct buffer *page,
                  struct error *err)
{
    static const char *const signs[CHANGE_KINDS] = {"+", "~", "\u2212"};
    OWNED(card_free) struct card card = {.broker = broker, .entry = entry};
    OWNED_BUFFER action = {0};
    uint64_t counts[CHANGE_KINDS];
    if (tolerate(describe_summary(broker, entry, &card.summary, err), err) < 0 ||
        tolerate(script_read(broker->store, entry, &card.script, err), err) < 0 ||
        tolerate(describe_counts(broker, entry, counts, err), err) < 0)
        return -1;
    describe_action(&card, LINE_COMMAND_BYTES, &action);
    for (char *at = action.data; at && (at = strpbrk(at, "\n\t")); at++)
        *at = ' ';
    html_add(page, "<span class=\"%s\">%s</span>", has_command(entry) ? "action command" : "action",
             buffer_text(&action));
    add_labels(entry, LINE_LABELS, page);
    html_add(page, "<span class=\"counts\">");
    for (enum change_kind kind = 0; kind < CHANGE_KINDS; kind++)
        if (counts[kind] > 0)
            html_add(page, "<span class=\"%s\" title=\"%s\">%s%s</span>", diff_kind_name(kind),
                     diff_kind_name(kind), signs[kind], units_count(counts[kind]).text);
    html_add(page, "</span><span class=\"channel\">%s</span>", entry->channel);
    return buffer_check(&action, err);
}

static void add_block(const struct card *card, const char *title, const char *class,
                      const struct buffer *text)
{
    if (text->size == 0)
        return;
    html_add(card->page, "<h3>%s</h3>", title);
    page_budget_add_block(card->budget, card->entry->self.id, class, text, card->page);
}

static void shorten_block(struct buffer *text)
{
    if (text->size > BLOCK_BYTES) {
        buffer_truncate(text, BLOCK_BYTES);
        buffer_printf(text, "...");
    }
}

static int add_command(const struct card *card, struct error *err)
{
    OWNED_BUFFER text = {0};
    OWNED_BUFFER environment = {0};
    if (card->entry->kind != ENTRY_RUN)
        return 0;
    if (!card->entry->cell.present) /* A cell's command is among its facts. */
        describe_command(card->summary, BLOCK_BYTES, &text);
    add_block(card, "Command", "command", &text);
    if (variables_show(card->broker, card->entry, &environment, err) < 0)
        return -1;
    buffer_truncate(&text, 0);
    const char *variable = buffer_next_item(&environment, NULL);
    while (variable && egress_rules_sets(variable))
        variable = buffer_next_item(&environment, variable);
    for (; variable; variable = buffer_next_item(&environment, variable))
        if (!environment_is_standard(variable))
            buffer_printf(&text, "%s\n", variable);
    shorten_block(&text);
    add_block(card, "Variables", "command", &text);
    return 0;
}

static const char *explain_absence(const struct card *card, struct error *err)
{
    return missing_content_is_pruned(card->broker, card->entry, err) > 0
               ? "Pruned."
               : "Omitted from the bundle that brought this step.";
}

/* Says why a script that script_read gave no text for is not shown. */
static int add_absent_code(const struct card *card, const char *title, struct error *err)
{
    const struct digest *digest = &card->script.digest;
    OWNED_READER *reader = NULL;
    if (object_open(card->broker->store, digest, &reader, err) == 0 &&
        object_left(reader) > SCRIPT_MAX_BYTES) {
        html_add(card->page,
                 "<h3>%s</h3><p class=\"note\">Too large to show here. "
                 "<code>outseal cat %s</code> has it.</p>",
                 title, digest_name(digest).text);
        return 0;
    }
    OWNED_BUFFER text = {0};
    if (object_load(card->broker->store, digest, SCRIPT_MAX_BYTES, &text, err) == 0)
        html_add(card->page, "<h3>%s</h3><p class=\"note\">Empty.</p>", title);
    else if (missing_content_tolerate(card->broker, card->entry, digest, err) == 0)
        html_add(card->page, "<h3>%s</h3><p class=\"note\">%s</p>", title,
                 explain_absence(card, err));
    else
        return error_wrap(err, "the code");
    return 0;
}

static int add_code(struct card *card, struct error *err)
{
    struct script *script = &card->script;
    OWNED_BUFFER title = {0};
    if (script_read(card->broker->store, card->entry, script, err) < 0)
        return error_wrap(err, "the code");
    if (!script->name)
        return 0;
    bool is_stdin =
        card->entry->has_stdin && digest_equal(&script->digest, &card->entry->stdin_digest);
    buffer_printf(&title, card->entry->cell.present ? "Cell" : "Code");
    if (!entry_code(card->entry))
        buffer_printf(&title, ", from %s%s", is_stdin ? "" : "/inbox/",
                      is_stdin ? "stdin" : script->name);
    if (script->text.size == 0)
        return add_absent_code(card, buffer_text(&title), err);
    if (!has_readable_script(card)) {
        html_add(card->page, "<h3>%s</h3><p class=\"note\">A binary file of %s.</p>",
                 buffer_text(&title), units_size(script->text.size).text);
        return buffer_check(&title, err);
    }
    size_t size = script->text.size;
    shorten_block(&script->text);
    add_block(card, buffer_text(&title), "command", &script->text);
    if (size > BLOCK_BYTES)
        html_add(card->page,
                 "<p class=\"note\">This is the start of %s. <code>outseal cat %s</code> has "
                 "all of it.</p>",
                 units_size(size).text, digest_name(&script->digest).text);
    return buffer_check(&title, err);
}

/* A cell's code and runner are in its inbox, but the card shows them elsewhere. */
static bool is_part_of_cell(const struct card *card, size_t input)
{
    const json_t *described = json_array_get(json_object_get(card->summary, "inputs"), input);
    return card->entry->cell.present &&
           (card->entry->inputs[input].is_code || json_object_get(described, "runner"));
}

static int add_inputs(struct card *card, struct error *err)
{
    struct buffer *page = card->page;
    if (card->entry->input_count == 0)
        return 0;
    if (describe_inputs(card->broker, card->entry, &card->summary, err) < 0)
        return -1;
    size_t rows = 0;
    for (size_t i = 0; i < card->entry->input_count; i++) {
        if (is_part_of_cell(card, i))
            continue;
        if (rows++ == 0)
            html_add(page, "<h3>Inputs</h3><table>");
        const struct entry_input *input = &card->entry->inputs[i];
        const json_t *described = json_array_get(json_object_get(card->summary, "inputs"), i);
        const char *path = value_text(described, "path");
        html_add(page, "<tr><td class=\"path input\">/inbox/%s%s<td>", input->name,
                 input->type == NODE_FOLDER ? "/" : "");
        if (entry_link_is_set(&input->from)) {
            if (json_object_get(described, "path"))
                html_add(page, "<span class=\"path\">%s</span> ", path[0] ? path : "/outbox");
            html_add(page, "of ");
            html_add_link(page, value_text(described, "from"));
        } else {
            html_add(page, "from %s", describe_outside_source(described));
        }
        change_table_add_digest(page, &input->digest);
    }
    if (rows > 0)
        html_add(page, "</table>");
    return 0;
}

static int add_logs(const struct card *card, struct error *err)
{
    const struct entry *entry = card->entry;
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < COUNT_OF(entry->streams); i++) {
        OWNED_BUFFER text = {0};
        /* A cell prints the tables that it displays, and their lines must not wrap. */
        const char *class = entry->cell.present && i == 0 ? "result" : "log";
        if (output_excerpt_read(card->broker->store, &entry->streams[i], BLOCK_BYTES, &text, err) ==
            0)
            add_block(card, entry_stream_name(i), class, &text);
        else if (missing_content_tolerate(card->broker, entry, &entry->streams[i].kept.digest,
                                          err) < 0)
            return error_wrap(err, "%s", entry_stream_name(i));
        else if (entry->streams[i].produced > 0)
            html_add(card->page, "<h3>%s</h3><p class=\"note\">%s</p>", entry_stream_name(i),
                     explain_absence(card, err));
    }
    return 0;
}

static int add_cell_result(const struct card *card, struct error *err)
{
    const struct entry *entry = card->entry;
    if (!entry->cell.present ||
        cell_section_add(card->broker->store, entry, card->budget, card->page, err) == 0)
        return 0;
    if (missing_content_tolerate(card->broker, entry, &entry->cell.digest, err) < 0)
        return error_wrap(err, "the cell's result");
    html_add(card->page, "<h3>Result</h3><p class=\"note\">%s</p>", explain_absence(card, err));
    return 0;
}

static int add_connection(void *text, json_t *connection, struct error *err)
{
    struct buffer *lines = text;
    if (lines->size > BLOCK_BYTES)
        return 0;
    grant_text_connection(connection, lines);
    buffer_printf(lines, lines->size > BLOCK_BYTES ? "\n..." : "\n");
    return buffer_check(lines, err);
}

static int add_connections(const struct card *card, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (network_visit(card->broker, card->entry, add_connection, &text, err) < 0)
        return -1;
    add_block(card, "Connections", "log", &text);
    return 0;
}

static void add_session_facts(const struct entry *entry, struct buffer *page)
{
    OWNED_BUFFER session = {0};
    OWNED_BUFFER pause = {0};
    describe_session(entry, &session);
    describe_pause(entry, &pause);
    if (session.size > 0)
        html_add(page, "<dt>Session<dd>%s", buffer_text(&session));
    if (pause.size > 0)
        html_add(page, "<dt>Pause<dd>%s", buffer_text(&pause));
    page->failed |= session.failed || pause.failed;
}

static void add_cell_facts(const struct card *card)
{
    OWNED_BUFFER command = {0};
    describe_command(card->summary, BLOCK_BYTES, &command);
    html_add(card->page, "<dt>Command<dd class=\"command\">%s", buffer_text(&command));
    card->page->failed |= command.failed;
    for (size_t i = 0; i < card->entry->input_count; i++)
        if (is_part_of_cell(card, i))
            html_add(card->page, "<dt>%s<dd class=\"id\">%s",
                     card->entry->inputs[i].is_code ? "Code" : "Runner",
                     digest_name(&card->entry->inputs[i].digest).text);
}

static void add_run_facts(const struct card *card)
{
    const struct entry *entry = card->entry;
    const struct entry_outcome *outcome = &entry->outcome;
    struct buffer *page = card->page;
    OWNED_BUFFER grants = {0};
    grant_text_grants(json_object_get(card->summary, "grants"), &grants);
    if (entry->network) {
        buffer_printf(&grants, ": ");
        grant_text_network(entry->network, &grants);
    }
    html_add(page, "<dt>Outcome<dd>%s after %s, with %s of CPU and %s of memory%s%s",
             status_verdict(entry).text, units_time(outcome->wall_ms).text,
             units_time(outcome->cpu_ms).text, units_size(outcome->peak_memory).text,
             outcome->error[0] ? ": " : "", outcome->error);
    add_session_facts(entry, page);
    if (entry->cell.present)
        add_cell_facts(card);
    OWNED_BUFFER container = {0};
    describe_container(entry, &container);
    html_add(page, "<dt>Grants<dd>%s<dt>Container<dd>%s<dt>Limits<dd>", buffer_text(&grants),
             buffer_text(&container));
    for (const struct limit_rule *rule = limit_rules; rule < limit_rules + LIMIT_COUNT; rule++)
        html_add(
            page, "%s%s %s (%s)", rule == limit_rules ? "" : ", ", rule->flag,
            rule->format(value_number(json_object_get(entry->request, "limits"), rule->field)).text,
            value_text(json_object_get(entry->execution, "enforcement"), rule->field));
    if (entry->has_stdin)
        html_add(page, "<dt>Stdin<dd class=\"id\">%s", digest_name(&entry->stdin_digest).text);
    if (entry_link_is_set(&entry->replays))
        html_add(page, "<dt>Replay of<dd class=\"id\">%s", entry->replays.id);
}

static void add_home_and_root(const struct entry *entry, struct buffer *page)
{
    if (state_tree_replaced_home(entry))
        html_add(page, "<dt>Home<dd>Empty at the start, because a bundle left out its parent's");
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++) {
        struct digest files = state_tree_files(entry, tree);
        if (state_tree_was_written(entry, tree))
            html_add(page, "<dt>%s<dd>Changed to <span class=\"id\">%s</span>",
                     tree == STATE_HOME ? "Home" : "Root", digest_name(&files).text);
    }
}

/* Adds the labels, and what an entry that runs nothing did to its channel. */
static void add_lead(const struct card *card)
{
    const struct entry *entry = card->entry;
    OWNED_BUFFER rows = {0};
    if (json_object_size(json_object_get(entry->request, "labels")) > 0) {
        html_add(&rows, "<dt>Labels<dd class=\"list\">");
        add_labels(entry, SIZE_MAX, &rows);
    }
    if (entry->kind == ENTRY_MERGE) {
        html_add(&rows, "<dt>First parent<dd>");
        html_add_link(&rows, caller_name_link(card->broker, &entry->parent).text);
        html_add(&rows, "<dt>Merged in<dd>");
        html_add_link(&rows, caller_name_link(card->broker, &entry->merged).text);
    }
    if (entry->kind == ENTRY_RESET && entry_link_is_set(&entry->previous)) {
        html_add(&rows, "<dt>Head before<dd>");
        html_add_link(&rows, caller_name_link(card->broker, &entry->previous).text);
    }
    if (entry->kind == ENTRY_RENAME)
        html_add(&rows, "<dt>Renamed<dd>%s to %s", entry_renamed_from(entry), entry->channel);
    if (entry->kind == ENTRY_DROP)
        html_add(&rows, "<dt>Last head<dd class=\"id\">%s",
                 caller_name_link(card->broker, &entry->previous).text);
    if (entry_link_is_set(&entry->after_drop))
        html_add(&rows,
                 "<dt>New history<dd>An earlier channel of this name ended with "
                 "<span class=\"id\">%s</span>",
                 caller_name_link(card->broker, &entry->after_drop).text);
    card->page->failed |= rows.failed;
    if (rows.size == 0)
        return;
    html_add(card->page, "<dl class=\"lead\">");
    buffer_append(card->page, rows.data, rows.size);
    html_add(card->page, "</dl>");
}

static void add_facts(const struct card *card)
{
    const struct entry *entry = card->entry;
    struct buffer *page = card->page;
    html_add(page, "<dl>");
    if (entry->kind == ENTRY_RUN)
        add_run_facts(card);
    html_add(page, "<dt>Started<dd>%s, from ", entry->started.text);
    if (entry_link_is_set(&entry->parent))
        html_add_link(page, caller_name_link(card->broker, &entry->parent).text);
    else
        html_add(page, "an empty outbox");
    if (entry->channel[0] && !entry->advanced)
        html_add(page, "; it did not advance its channel");
    html_add(page, "<dt>Receipt<dd><span class=\"id\">%s</span>, entry %s in the log of %s",
             entry->self.id, units_count(entry->log_index).text,
             entry->imported ? "the store that it was imported from" : "this store");
    html_add(page, "<dt>Signer<dd class=\"id\">%s<dt>State<dd class=\"id\">%s", entry->signer.text,
             digest_name(&entry->state).text);
    add_home_and_root(entry, page);
    html_add(page, "</dl>");
}

static int say_if_damaged(const struct card *card, int result, const struct error *err)
{
    if (result < 0)
        html_add(card->page, "<p class=\"problem\">Cannot be shown: %s</p>", err->message);
    return tolerate(result, err);
}

int card_add_body(const struct broker *broker, const struct entry *entry,
                  struct page_budget *budget, struct buffer *page, struct error *err)
{
    OWNED(card_free)
    struct card card = {.broker = broker, .entry = entry, .budget = budget, .page = page};
    budget->cards_left -= budget->cards_left > 0;
    bool is_cell = entry->cell.present; /* As in a notebook, its output follows its code. */
    add_lead(&card);
    if (say_if_damaged(&card, describe_summary(broker, entry, &card.summary, err), err) < 0 ||
        say_if_damaged(&card, add_command(&card, err), err) < 0 ||
        say_if_damaged(&card, add_code(&card, err), err) < 0 ||
        (is_cell && say_if_damaged(&card, add_logs(&card, err), err) < 0) ||
        say_if_damaged(&card, add_cell_result(&card, err), err) < 0 ||
        say_if_damaged(&card, add_inputs(&card, err), err) < 0 ||
        say_if_damaged(&card, change_table_add(broker, entry, budget, page, err), err) < 0 ||
        say_if_damaged(&card, diff_section_add(broker, entry, budget, page, err), err) < 0 ||
        (!is_cell && say_if_damaged(&card, add_logs(&card, err), err) < 0) ||
        say_if_damaged(&card, add_connections(&card, err), err) < 0)
        return -1;
    add_facts(&card);
    return 0;
}
