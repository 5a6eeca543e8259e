#include "broker/report/entry_section.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/channel/missing_content.h"
#include "broker/core/caller_scope.h"
#include "broker/core/exit_status.h"
#include "broker/grants/environment.h"
#include "broker/grants/grant_text.h"
#include "broker/grants/network.h"
#include "broker/grants/private_variables.h"
#include "broker/report/change_table.h"
#include "broker/report/html.h"
#include "broker/view/describe.h"

enum {
    LINE_COMMAND_BYTES = 160,
    /* This bounds each of the command, the variables, the code and the logs. */
    BLOCK_BYTES = 16 * 1024,
};

struct card {
    const struct broker *broker;
    const struct entry *entry;
    struct page_budget *budget;
    json_t *summary;
    struct buffer *page;
};

static void card_free(struct card *card)
{
    json_decref(card->summary);
}

static bool has_command(const struct entry *entry)
{
    return entry->kind == ENTRY_RUN && !session_event_is_start_or_end(session_entry_event(entry));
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
        [ENTRY_MERGE] = "The files of another entry, merged in",
        [ENTRY_DROP] = "The channel, dropped",
        [ENTRY_RENAME] = "The channel, under a new name",
        [ENTRY_UNKNOWN] = "An entry from a later version of Outseal",
    };
    enum session_event event = session_entry_event(card->entry);
    if (event == SESSION_EVENT_COMMAND)
        buffer_printf(to, "(session) ");
    if (has_command(card->entry))
        describe_command(card->summary, most, to);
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

int card_add_line(const struct broker *broker, const struct entry *entry, struct buffer *page,
                  struct error *err)
{
    static const char *const signs[CHANGE_KINDS] = {"+", "~", "\u2212"};
    OWNED(card_free) struct card card = {.broker = broker, .entry = entry};
    OWNED_BUFFER action = {0};
    uint64_t counts[CHANGE_KINDS];
    if (tolerate(describe_summary(broker, entry, &card.summary, err), err) < 0 ||
        tolerate(describe_counts(broker, entry, counts, err), err) < 0)
        return -1;
    describe_action(&card, LINE_COMMAND_BYTES, &action);
    for (char *at = action.data; at && (at = strpbrk(at, "\n\t")); at++)
        *at = ' ';
    html_add(page, "<span class=\"%s\">%s</span><span class=\"counts\">",
             has_command(entry) ? "action command" : "action", buffer_text(&action));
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
    if (text->size > card->budget->text) {
        html_add(card->page,
                 "<p class=\"note\">Left out to keep this page small. "
                 "<code>outseal show %s</code> has it.</p>",
                 card->entry->self.id);
        return;
    }
    card->budget->text -= text->size;
    html_add_block(card->page, class, text);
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

static int add_code(const struct card *card, struct error *err)
{
    const struct entry_input *code = entry_code(card->entry);
    OWNED_BUFFER text = {0};
    struct sink sink = output_excerpt_sink(&text);
    if (!code)
        return 0;
    if (object_read(card->broker->store, &code->digest, &sink, err) < 0) {
        if (missing_content_tolerate(card->broker, card->entry, &code->digest, err) < 0)
            return error_wrap(err, "the code");
        html_add(card->page, "<h3>Code</h3><p class=\"note\">Pruned.</p>");
        return 0;
    }
    shorten_block(&text);
    add_block(card, "Code", "command", &text);
    return 0;
}

static int add_inputs(struct card *card, struct error *err)
{
    struct buffer *page = card->page;
    if (card->entry->input_count == 0)
        return 0;
    if (describe_inputs(card->broker, card->entry, &card->summary, err) < 0)
        return -1;
    html_add(page, "<h3>Inputs</h3><table>");
    for (size_t i = 0; i < card->entry->input_count; i++) {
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
    html_add(page, "</table>");
    return 0;
}

static int add_logs(const struct card *card, struct error *err)
{
    const struct entry *entry = card->entry;
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < COUNT_OF(entry->streams); i++) {
        OWNED_BUFFER text = {0};
        if (output_excerpt_read(card->broker->store, &entry->streams[i], BLOCK_BYTES, &text, err) ==
            0)
            add_block(card, entry_stream_name(i), "log", &text);
        else if (missing_content_tolerate(card->broker, entry, &entry->streams[i].kept.digest,
                                          err) < 0)
            return error_wrap(err, "%s", entry_stream_name(i));
        else if (entry->streams[i].produced > 0)
            html_add(card->page, "<h3>%s</h3><p class=\"note\">%s</p>", entry_stream_name(i),
                     missing_content_is_pruned(card->broker, entry, err) > 0
                         ? "Pruned."
                         : "Omitted from the bundle that brought this step.");
    }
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
    if (say_if_damaged(&card, describe_summary(broker, entry, &card.summary, err), err) < 0 ||
        say_if_damaged(&card, add_command(&card, err), err) < 0 ||
        say_if_damaged(&card, add_code(&card, err), err) < 0 ||
        say_if_damaged(&card, add_inputs(&card, err), err) < 0 ||
        say_if_damaged(&card, change_table_add(broker, entry, budget, page, err), err) < 0 ||
        say_if_damaged(&card, add_logs(&card, err), err) < 0 ||
        say_if_damaged(&card, add_connections(&card, err), err) < 0)
        return -1;
    add_facts(&card);
    return 0;
}
