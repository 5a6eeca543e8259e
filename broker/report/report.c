#include "broker/report/report.h"

#include <stdio.h>
#include <string.h>

#include "base/embed.h"
#include "broker/report/attempts.h"
#include "broker/report/entry_section.h"
#include "broker/report/graph.h"
#include "broker/report/html.h"
#include "broker/verify/verify.h"

EMBED_FILE(report_style, REPORT_STYLE_PATH);

enum {
    /* In a longer lineage, only the cards of the head and of broken steps start open. */
    ALL_OPEN_UP_TO = 5,
    MAX_NOTABLE = 8,
    MAX_ON_MAP = 2000,
    MAX_ATTEMPTS = 200,
    /* If more cards had a share of the diffs kept for them, too little would be left for the
     * newest. */
    MAX_CARDS_WITH_SHARE = 800,
    TEXT_BYTES = 16 * 1024 * 1024,
    IMAGE_BYTES = 16 * 1024 * 1024,
    DIFF_BYTES = 4 * 1024 * 1024,
    COMPARED_BYTES = 256 * 1024 * 1024,
};

struct report {
    const struct broker *broker;
    const char *checkpoint;
    struct verification result;
    bool holds;
    struct error problem;
    struct attempts attempts;
    struct page_budget budget;
    struct buffer lanes;
    struct buffer page; /* what is not yet written */
};

static void report_free(struct report *report)
{
    verification_free(&report->result);
    attempts_free(&report->attempts);
    buffer_free(&report->lanes);
    buffer_free(&report->page);
}

static void add_head(struct report *report)
{
    const struct entry *entry = &report->result.entry;
    const char *name = entry->channel[0] ? entry->channel : entry->self.id;
    struct buffer *page = &report->page;
    html_add(page,
             REPORT_START
             "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
             "<title>%s: Outseal report</title>\n<style>\n",
             name);
    buffer_append(page, report_style, (size_t)(report_style_end - report_style));
    html_add(page, ":root { --gutter: %dpx }\n</style>\n", graph_width(&report->result.lineage));
    html_add(
        page,
        "<header><p class=\"note\">Outseal report</p><h1>%s</h1><p><span class=\"id\">%s</span> "
        "<span class=\"note\">finished %s</span></p></header>\n",
        name, entry->self.id, entry->finished.text);
}

static void add_verdict(struct report *report)
{
    const struct verification *result = &report->result;
    struct buffer *page = &report->page;
    if (!report->holds) {
        html_add(page, "<p class=\"verdict broken\"><strong>Not verified.</strong> %s</p>\n",
                 report->problem.message);
        return;
    }
    html_add(page,
             "<p class=\"verdict\"><strong>Verified.</strong> Every signature and link of %s %s "
             "holds, and %s of content matches its digests.",
             units_count(result->lineage.count).text,
             result->lineage.count == 1 ? "entry" : "entries", units_size(result->bytes).text);
    OWNED_BUFFER caveats = {0};
    verification_list_caveats(result, &caveats);
    for (const char *caveat = NULL; (caveat = buffer_next_item(&caveats, caveat));)
        html_add(page, " <strong>But %s.</strong>", caveat);
    OWNED_BUFFER parts = {0};
    entry_parts_append_words(result->omitted_parts, &parts);
    page->failed |= caveats.failed || parts.failed;
    if (result->omitted > 0)
        html_add(page, " Some content was omitted from a bundle: %s.", buffer_text(&parts));
    if (result->pruned > 0)
        html_add(page, " Some content of earlier steps was pruned.");
    if (report->checkpoint)
        html_add(page, " The log has only grown since the checkpoint of %s entries.",
                 units_count(result->growth.since.head.size).text);
    html_add(page, "</p>\n");
}

static bool is_broken(const struct lineage_step *step)
{
    return step->problem;
}

static bool is_failure(const struct lineage_step *step)
{
    return step->failed;
}

static bool is_put(const struct lineage_step *step)
{
    return step->readable && step->kind == ENTRY_PUT;
}

static bool is_merge(const struct lineage_step *step)
{
    return step->readable && step->kind == ENTRY_MERGE;
}

static bool is_session_start(const struct lineage_step *step)
{
    return step->session_event == SESSION_EVENT_START;
}

static void add_notable(struct report *report, const char *title,
                        bool (*is)(const struct lineage_step *))
{
    const struct lineage *lineage = &report->result.lineage;
    uint64_t count = 0;
    for (size_t rank = 0; rank < lineage->count; rank++) {
        const struct lineage_step *step = lineage_at(lineage, rank);
        if (!is(step) || count++ >= MAX_NOTABLE)
            continue;
        if (count == 1)
            html_add(&report->page, "<dt>%s<dd class=\"list\">", title);
        html_add_link(&report->page, lineage_name(step).text);
    }
    if (count > MAX_NOTABLE)
        html_add(&report->page, "<span>and %s more</span>", units_count(count - MAX_NOTABLE).text);
}

static const char *css_class_of(const struct lineage_step *step)
{
    bool ran_command =
        step->kind == ENTRY_RUN && !session_event_is_start_or_end(step->session_event);
    return step->problem ? "broken" : step->failed ? "failed" : ran_command ? "passed" : "other";
}

/* Adds a small mark for each step, oldest first, as an overview of a long lineage. */
static void add_map(struct report *report)
{
    const struct lineage *lineage = &report->result.lineage;
    if (lineage->count <= ALL_OPEN_UP_TO || lineage->count > MAX_ON_MAP)
        return;
    html_add(&report->page, "<dt>First to last<dd class=\"map\">");
    for (size_t rank = 0; rank < lineage->count; rank++) {
        const struct lineage_step *step = lineage_at(lineage, rank);
        html_add(&report->page,
                 "<a class=\"%s\" href=\"#%s\" title=\"%s: %s\" tabindex=\"-1\"></a>",
                 css_class_of(step), lineage_name(step).text, lineage_name(step).text,
                 step->problem ? "broken" : step->verdict.text);
    }
}

static uint64_t count_attempts(const struct attempts *attempts)
{
    return attempts->rolled_back + attempts->not_advanced;
}

static void add_attempt_counts(const struct attempts *attempts, struct buffer *page)
{
    if (count_attempts(attempts) == 0 && !attempts->is_incomplete)
        return;
    html_add(page, "<dt>Outside the lineage<dd class=\"list\">");
    if (attempts->rolled_back > 0)
        html_add(page, "<a href=\"#attempts\">%s rolled back</a>",
                 units_count(attempts->rolled_back).text);
    if (attempts->not_advanced > 0)
        html_add(page, "<a href=\"#attempts\">%s did not advance</a>",
                 units_count(attempts->not_advanced).text);
    if (attempts->is_incomplete)
        html_add(page, "<a href=\"#attempts\">some history cannot be read</a>");
}

static void add_ended_channels(const struct attempts *attempts, struct buffer *page)
{
    uint64_t count = 0;
    for (const char *text = NULL; (text = buffer_next_item(&attempts->ended, text));) {
        if (count == 0)
            html_add(page, "<dt>Since then<dd>");
        if (count++ < MAX_NOTABLE)
            html_add(page, "<div class=\"id\">%s</div>", text);
    }
    if (count > MAX_NOTABLE)
        html_add(page, "<div>and %s more</div>", units_count(count - MAX_NOTABLE).text);
}

static void add_overview(struct report *report)
{
    const struct verification *result = &report->result;
    struct buffer *page = &report->page;
    html_add(page, "<dl class=\"overview\">");
    if (report->holds)
        html_add(page, "<dt>Properties<dd class=\"list\">");
    for (enum requirement which = 0; report->holds && which < REQUIREMENT_COUNT; which++) {
        const char *breach = result->requirements.breach[which];
        html_add(page, "<span class=\"property %s\" title=\"%s\">%s %s</span>",
                 breach[0] ? "unmet" : "met", breach[0] ? breach : "holds",
                 breach[0] ? "\u2717" : "\u2713", requirement_name(which));
    }
    html_add(page, "<dt>Signed by<dd class=\"list\">");
    for (const char *id = NULL; (id = buffer_next_item(&result->signers, id));)
        html_add(page, "<span class=\"id\">%s</span>", id);
    html_add(page, "<span class=\"note\">checked against %s</span>",
             trust_is_pinned(report->broker->trust) ? "the keys that were given"
                                                    : "the store's own list of keys");
    add_map(report);
    add_notable(report, "Broken", is_broken);
    add_notable(report, "Failed runs", is_failure);
    add_notable(report, "Put from outside", is_put);
    add_notable(report, "Sessions", is_session_start);
    add_notable(report, "Merges", is_merge);
    add_attempt_counts(&report->attempts, page);
    add_ended_channels(&report->attempts, page);
    html_add(
        page,
        "</dl>\n<h2>Lineage <span class=\"note\">newest first; a solid line leads to the state "
        "that a step started from or merged in, and a dashed one to an input</span></h2>\n<ol>\n");
}

static void add_check(struct buffer *page, const struct lineage_step *step)
{
    if (step->problem)
        html_add(page, "<p class=\"problem\"><strong>Not verified.</strong> %s</p>", step->problem);
    else if (step->after_broken)
        html_add(page, "<p class=\"problem\">Its own checks pass, but it builds on a step that is "
                       "broken.</p>");
    else
        html_add(page, "<p class=\"check\">\u2713 Verified: its signature, its links and %s.</p>",
                 !step->lacks   ? "all of its content"
                 : step->pruned ? "its content, but for what was pruned"
                                : "its content, but for what a bundle omitted");
}

/* Starts a card and its summary line. `name` is an id or a digest. */
static void open_card(struct buffer *page, bool open, const char *name, const char *css_class,
                      const char *verdict)
{
    char short_id[9];
    snprintf(short_id, sizeof short_id, "%.8s", name + strcspn(name, "_:") + 1);
    html_add(page,
             "<details%s><summary><span class=\"id\">%s</span><span class=\"badge %s\">%s</span>",
             open ? " open" : "", short_id, css_class, verdict);
}

static int add_step(struct report *report, const struct lineage_step *step, struct error *err)
{
    const struct lineage *lineage = &report->result.lineage;
    struct buffer *page = &report->page;
    OWNED_ENTRY entry = {0};
    struct digest_text name = lineage_name(step);
    if (step->readable && broker_read(report->broker, &step->link.digest, &entry, err) < 0)
        return -1;

    bool open =
        lineage->count <= ALL_OPEN_UP_TO || step->rank == lineage->count - 1 || step->problem;
    html_add(page, "<li>");
    graph_draw_row(lineage, &report->lanes, step, css_class_of(step), page);
    open_card(page, open, name.text, css_class_of(step),
              step->problem ? "broken" : step->verdict.text);
    if (step->readable && card_add_line(report->broker, &entry, page, err) < 0)
        return -1;
    /* The anchor is inside the <details>, because a browser opens the element that hides a link's
     * target. */
    html_add(page, "</summary><div class=\"card\" id=\"%s\">", name.text);
    if (step->hidden)
        html_add(page, "<p class=\"id\">%s</p>", name.text);
    add_check(page, step);
    if (step->readable && card_add_body(report->broker, &entry, &report->budget, page, err) < 0)
        return -1;
    html_add(page, "</div></details>\n");
    return 0;
}

static int flush(struct report *report, const struct sink *to, struct error *err)
{
    if (buffer_check(&report->page, err) < 0 ||
        sink_write(to, report->page.data, report->page.size, err) < 0)
        return -1;
    buffer_truncate(&report->page, 0);
    return 0;
}

static int add_attempt(struct report *report, const struct entry_link *link, struct error *err)
{
    struct buffer *page = &report->page;
    OWNED_ENTRY entry = {0};
    html_add(page, "<li>");
    if (broker_read(report->broker, &link->digest, &entry, err) < 0) {
        open_card(page, false, link->id, "broken", "unreadable");
        html_add(page,
                 "</summary><div class=\"card\" id=\"%s\"><p class=\"problem\">Cannot be shown: "
                 "%s</p></div></details>\n",
                 link->id, err->message);
        return err->kind == ERROR_DAMAGED ? 0 : -1;
    }
    bool failed = entry.kind == ENTRY_RUN && !status_is_success(&entry.outcome);
    open_card(page, false, link->id, failed ? "failed" : "other", status_verdict(&entry).text);
    html_add(page, "<span class=\"fate\">%s</span>",
             entry.advanced ? "rolled back" : "did not advance");
    if (card_add_line(report->broker, &entry, page, err) < 0)
        return -1;
    html_add(page,
             "</summary><div class=\"card\" id=\"%s\"><p class=\"outside\"><strong>Outside the "
             "lineage.</strong> This step of %s %s. Its signature is good, but the verdict does "
             "not cover it.</p>",
             link->id, entry.channel,
             entry.advanced ? "was rolled back" : "did not advance the channel");
    if (card_add_body(report->broker, &entry, &report->budget, page, err) < 0)
        return -1;
    html_add(page, "</div></details>\n");
    return 0;
}

static uint64_t count_shown_attempts(const struct attempts *attempts)
{
    return count_attempts(attempts) < MAX_ATTEMPTS ? count_attempts(attempts) : MAX_ATTEMPTS;
}

static int add_attempts(struct report *report, const struct sink *to, struct error *err)
{
    const struct attempts *attempts = &report->attempts;
    const struct attempt *found = (const struct attempt *)attempts->found.data;
    struct buffer *page = &report->page;
    uint64_t shown = count_shown_attempts(attempts);
    if (shown == 0 && !attempts->is_incomplete)
        return 0;
    html_add(page, "<h2 id=\"attempts\">Attempts outside the lineage <span class=\"note\">newest "
                   "first; the verdict and the properties above do not cover them</span></h2>\n");
    if (attempts->is_incomplete)
        html_add(page, "<p class=\"problem\">Some attempts may be missing: %s</p>\n",
                 attempts->problem.message);
    if (shown == 0)
        return 0;
    html_add(page, "<ol class=\"attempts\">\n");
    for (uint64_t i = 0; i < shown; i++)
        if (add_attempt(report, &found[i].link, err) < 0 || flush(report, to, err) < 0)
            return -1;
    html_add(page, "</ol>\n");
    if (shown < count_attempts(attempts))
        html_add(page,
                 "<p class=\"note\">Older attempts that are not shown: %s. "
                 "<code>outseal log CHANNEL</code> lists them.</p>\n",
                 units_count(count_attempts(attempts) - shown).text);
    return 0;
}

int report_write(const struct broker *broker, const char *ref, const char *checkpoint,
                 const struct sink *to, struct error *err)
{
    OWNED(report_free)
    struct report report = {.broker = broker,
                            .checkpoint = checkpoint,
                            .budget = {.text = TEXT_BYTES,
                                       .images = IMAGE_BYTES,
                                       .diffs = DIFF_BYTES,
                                       .compared = COMPARED_BYTES}};
    const struct lineage *lineage = &report.result.lineage;
    struct verify_request request = {.checkpoint = checkpoint, .every_step = true};
    report.holds = verify_ref(broker, ref, &request, &report.result, &report.problem) == 0;
    if (!report.holds && (report.problem.kind != ERROR_DAMAGED || lineage->count == 0)) {
        *err = report.problem;
        err->kind = err->code == ENODATA ? ERROR_NOT_FOUND : err->kind;
        return -1;
    }

    if (attempts_find(broker, lineage, &report.attempts, err) < 0)
        return -1;
    /* Damage to a channel's history could hide an attempt, so it fails the report too. */
    if (report.holds && report.attempts.is_incomplete &&
        report.attempts.problem.kind == ERROR_DAMAGED) {
        report.holds = false;
        report.problem = report.attempts.problem;
    }
    uint64_t cards = lineage->count + count_shown_attempts(&report.attempts);
    report.budget.cards_left = cards < MAX_CARDS_WITH_SHARE ? cards : MAX_CARDS_WITH_SHARE;
    broker_phase(broker, NULL);
    add_head(&report);
    add_verdict(&report);
    add_overview(&report);
    for (size_t rank = lineage->count; rank-- > 0;)
        if (add_step(&report, lineage_at(lineage, rank), err) < 0 || flush(&report, to, err) < 0)
            return -1;
    html_add(&report.page, "</ol>\n");
    if (add_attempts(&report, to, err) < 0)
        return -1;
    html_add(&report.page,
             "<footer class=\"note\">Made by Outseal %s at %s. This page is not signed, and "
             "proves nothing by itself. To check it, get the public key by a route that you trust, "
             "ask for <code>outseal export %s FILE</code>, and run "
             "<code>outseal verify --key PEM --bundle FILE</code>.</footer>\n</html>\n",
             OUTSEAL_VERSION, clock_now().text, report.result.entry.self.id);
    if (flush(&report, to, err) < 0)
        return -1;
    *err = report.problem;
    return !report.holds;
}
