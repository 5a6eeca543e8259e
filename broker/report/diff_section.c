#include "broker/report/diff_section.h"

#include <string.h>

#include "artifacts/git/libgit2.h"
#include "artifacts/patch/patch_text.h"
#include "artifacts/patch/text_merge.h"
#include "artifacts/store/content.h"
#include "base/text.h"
#include "broker/channel/missing_content.h"
#include "broker/report/html.h"

enum {
    MAX_LINE_BYTES = 1000,
    /* The next three count bytes of the page. */
    FILE_BYTES = 16 * 1024,
    STEP_BYTES = 64 * 1024,
    RESERVED_STEP_BYTES = 4 * 1024,
    /* Each step may spend this much more than its room on the title and notes of its last file. */
    TITLE_BYTES = 512,
    /* The next three bound what is read and compared. */
    MAX_VERSION_BYTES = 1024 * 1024,
    STEP_COMPARED_BYTES = 8 * 1024 * 1024,
    MAX_FILES = 100,
    MAX_NAMES = 8, /* for each reason */
};

/* Says why a changed file is only named. */
enum reason {
    REASON_BINARY,
    REASON_LARGE,
    REASON_PRUNED,
    REASON_OMITTED,
    REASON_DAMAGED,
    REASON_NO_ROOM,
    REASON_GIT,
    REASON_IGNORED,
    REASON_UNSAFE_LINK,
    REASON_EMPTY_FOLDER,
    REASON_MODE,
    REASON_OTHER,
    REASON_COUNT,
};

static const struct {
    const char *title;
    const char *left_out; /* This is patch_select's word for the reason, if it has one. */
} reasons[REASON_COUNT] = {
    [REASON_BINARY] = {"Binary", NULL},
    [REASON_LARGE] = {"Too large to compare here", NULL},
    [REASON_PRUNED] = {"Pruned", NULL},
    [REASON_OMITTED] = {"Omitted from a bundle", NULL},
    [REASON_DAMAGED] = {"Damaged", NULL},
    [REASON_NO_ROOM] = {"Left out to keep this page small", NULL},
    [REASON_GIT] = {"Git's own files", "git"},
    [REASON_IGNORED] = {"Ignored by git", SKIPPED_IGNORED},
    [REASON_UNSAFE_LINK] = {"Unsafe links", "unsafe_link"},
    [REASON_EMPTY_FOLDER] = {"Empty folders", "empty_folder"},
    [REASON_MODE] = {"Only the permissions changed", "mode"},
    [REASON_OTHER] = {"Left out of patches", NULL},
};

struct diff_section {
    const struct broker *broker;
    const struct entry *entry;
    struct entry parent; /* This is read when a file is first found to be missing. */
    uint64_t room;
    uint64_t names_room;
    uint64_t may_compare;
    uint64_t compared;
    unsigned files;
    bool is_cut;
    bool is_full;

    struct buffer html;
    struct skipped left_out;
    uint64_t counts[REASON_COUNT];
    struct buffer names[REASON_COUNT];
};

static void section_free(struct diff_section *section)
{
    entry_free(&section->parent);
    buffer_free(&section->html);
    skipped_free(&section->left_out);
    for (size_t i = 0; i < REASON_COUNT; i++)
        buffer_free(&section->names[i]);
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static int name_only(struct diff_section *section, enum reason reason, const char *path)
{
    if (section->counts[reason]++ < MAX_NAMES)
        html_add(&section->names[reason], "<span class=\"path\">%s</span>", path);
    return 0;
}

/* Names a file after a failure to read `version` of it. The old version belongs to the parent. */
static int name_unreadable(struct diff_section *section, const struct patch_change *change,
                           const struct tree_entry *version, struct error *err)
{
    const struct broker *broker = section->broker;
    bool is_old = version == change->before;
    const struct entry *owner = is_old ? &section->parent : section->entry;
    struct error cause;
    if (err->kind != ERROR_DAMAGED && !content_was_missing(err))
        return -1;
    if (is_old && !entry_link_is_set(&section->parent.self) &&
        broker_read_record(broker, &section->entry->parent.digest, &section->parent, &cause) < 0) {
        entry_free(&section->parent);
        section->parent = (struct entry){0};
        return name_only(section, REASON_DAMAGED, change->path);
    }
    return name_only(section,
                     missing_content_tolerate(broker, owner, &version->digest, err) < 0
                         ? REASON_DAMAGED
                     : missing_content_is_pruned(broker, owner, &cause) > 0 ? REASON_PRUNED
                                                                            : REASON_OMITTED,
                     change->path);
}

static const char *class_of_line(char first)
{
    return first == '+' ? "plus" : first == '-' ? "minus" : first == ' ' ? "same" : "hunk";
}

static void add_line(struct diff_section *section, const char *line, size_t size)
{
    size_t shown = size > MAX_LINE_BYTES ? text_complete_size(line, MAX_LINE_BYTES) : size;
    /* A browser would start a new line at a carriage return, so a symbol stands in for it. */
    for (const char *at = line, *end = line + shown, *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\r', (size_t)(end - at)) ?: end;
        text_append_html(&section->html, at, (size_t)(stop - at), true);
        if (stop < end)
            html_add(&section->html, "\u240d");
    }
    if (shown < size)
        html_add(&section->html, "<span class=\"cut\">and %s more on this line</span>",
                 units_size(size - shown).text);
    html_add(&section->html, "\n");
    section->is_cut |= shown < size;
}

/* Adds the hunks of a patch, without its header lines. Neighbouring lines of one kind share an
 * element, which keeps the page small. */
static void add_hunks(struct diff_section *section, const struct buffer *patch)
{
    struct buffer *html = &section->html;
    uint64_t limit = smaller(html->size + FILE_BYTES, section->room);
    const char *open_class = NULL;
    uint64_t lines_cut = 0;
    bool in_hunk = false;
    const char *end = patch->data + patch->size;
    for (const char *line = patch->data, *stop; line < end; line = stop + 1) {
        stop = memchr(line, '\n', (size_t)(end - line)) ?: end;
        /* A change between a file and a link has a second header, which starts with "diff". */
        in_hunk = line[0] == '@' || (in_hunk && line[0] != 'd');
        lines_cut += in_hunk && lines_cut > 0;
        if (!in_hunk || lines_cut > 0)
            continue;
        size_t start = html->size;
        const char *class = class_of_line(line[0]);
        if (!open_class)
            html_add(html, "<pre><span class=\"%s\">", class);
        else if (strcmp(class, open_class) != 0)
            html_add(html, "</span><span class=\"%s\">", class);
        add_line(section, line, (size_t)(stop - line));
        if (html->size <= limit) {
            open_class = class;
            continue;
        }
        section->is_full = html->size > section->room;
        buffer_truncate(html, start);
        lines_cut = 1;
    }
    if (open_class)
        html_add(html, "</span></pre>");
    if (lines_cut > 0)
        html_add(html, "<p class=\"note\">Lines that are not shown: %s.</p>",
                 units_count(lines_cut).text);
    section->is_cut |= lines_cut > 0;
}

static const char *type_in_words(const struct tree_entry *version)
{
    return !version                       ? "nothing"
           : version->type == NODE_LINK   ? "link"
           : patch_is_executable(version) ? "executable file"
                                          : "file";
}

static void add_title(struct buffer *html, const struct patch_change *change)
{
    const struct tree_entry *before = change->before;
    const struct tree_entry *after = change->after;
    html_add(html, "<p><span class=\"path\">%s</span>", change->path);
    if (!before || !after)
        html_add(html, " <span class=\"note\">%s %s</span>", after ? "new" : "deleted",
                 type_in_words(after ?: before));
    else if (strcmp(type_in_words(before), type_in_words(after)) != 0)
        html_add(html, " <span class=\"note\">%s, now %s</span>", type_in_words(before),
                 type_in_words(after));
    html_add(html, "</p>");
}

static uint64_t size_of(const struct tree_entry *version)
{
    return version && version->type == NODE_FILE ? version->size : 0;
}

static int add_file(void *context, const struct patch_change *change, struct error *err)
{
    struct diff_section *section = context;
    struct store *store = section->broker->store;
    const struct tree_entry *versions[] = {change->after, change->before};
    uint64_t size = size_of(change->before) + size_of(change->after);
    if (size_of(change->before) > MAX_VERSION_BYTES || size_of(change->after) > MAX_VERSION_BYTES)
        return name_only(section, REASON_LARGE, change->path);
    if (section->is_full || section->files == MAX_FILES || section->html.size >= section->room ||
        size > section->may_compare - section->compared)
        return name_only(section, REASON_NO_ROOM, change->path);
    section->files++;
    section->compared += size;
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        OWNED_BUFFER content = {0};
        if (!versions[i] || versions[i]->type != NODE_FILE)
            continue;
        if (object_load(store, &versions[i]->digest, MAX_VERSION_BYTES, &content, err) < 0)
            return name_unreadable(section, change, versions[i], err);
        if (!text_merge_is_text(&content))
            return name_only(section, REASON_BINARY, change->path);
    }
    OWNED_BUFFER patch = {0};
    if (patch_text_append(store, change, &patch, err) < 0)
        return error_wrap(err, "%s", change->path);
    html_add(&section->html, "<div class=\"diff\">");
    add_title(&section->html, change);
    add_hunks(section, &patch);
    html_add(&section->html, "</div>");
    return buffer_check(&section->html, err);
}

static void name_left_out(struct diff_section *section)
{
    uint64_t listed = 0;
    for (const char *path = NULL, *word = NULL; skipped_next(&section->left_out, &path, &word);) {
        enum reason reason = REASON_GIT;
        while (reason < REASON_OTHER && strcmp(reasons[reason].left_out, word) != 0)
            reason++;
        name_only(section, reason, path);
        listed++;
    }
    section->counts[REASON_OTHER] += section->left_out.count - listed;
}

static void add_names(struct diff_section *section)
{
    struct buffer *html = &section->html;
    bool is_open = false;
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        const struct buffer *names = &section->names[reason];
        uint64_t count = section->counts[reason];
        if (count == 0)
            continue;
        if (!is_open)
            html_add(html, "<dl class=\"not-shown\">");
        is_open = true;
        html_add(html, "<dt>%s<dd class=\"list\">", reasons[reason].title);
        /* Long names on many steps must not make the page large either. */
        bool has_names = names->size > 0 && names->size <= section->names_room;
        if (has_names) {
            buffer_append(html, names->data, names->size);
            section->names_room -= names->size;
        }
        if (!has_names)
            html_add(html, "<span>%s in all</span>", units_count(count).text);
        else if (count > MAX_NAMES)
            html_add(html, "<span>and %s more</span>", units_count(count - MAX_NAMES).text);
        html->failed |= names->failed;
    }
    if (is_open)
        html_add(html, "</dl>");
}

/* Returns how much of the page this step's diff may take, so that some is left for older steps. */
static uint64_t find_room(const struct page_budget *budget)
{
    uint64_t reserved = budget->cards_left * RESERVED_STEP_BYTES;
    uint64_t spare = budget->diffs > reserved ? budget->diffs - reserved : 0;
    return smaller(smaller(RESERVED_STEP_BYTES - TITLE_BYTES + spare, STEP_BYTES), budget->diffs);
}

static void add_command_hint(const struct entry *entry, struct buffer *page)
{
    if (entry_link_is_set(&entry->parent))
        html_add(page,
                 "<p class=\"note\"><code>outseal diff --patch %s %s</code> has the whole "
                 "patch.</p>",
                 entry->parent.id, entry->self.id);
    else
        html_add(page, "<p class=\"note\"><code>outseal get %s DIR</code> has every file.</p>",
                 entry->self.id);
}

int diff_section_add(const struct broker *broker, const struct entry *entry,
                     struct page_budget *budget, struct buffer *page, struct error *err)
{
    OWNED(section_free)
    struct diff_section section = {.broker = broker,
                                   .entry = entry,
                                   .room = find_room(budget),
                                   .names_room = budget->text,
                                   .may_compare = smaller(budget->compared, STEP_COMPARED_BYTES)};
    struct patch patch = {.store = broker->store,
                          .before = entry->parent_state,
                          .after = entry->state,
                          .state = entry->state,
                          .folder = "",
                          .left_out = &section.left_out};
    if (digest_equal(&patch.before, &patch.after) || missing_content_hides_parent(broker, entry))
        return 0;
    if (libgit2_load(err) < 0) {
        html_add(page, "<h3>Diff</h3><p class=\"note\">Cannot be shown: %s</p>", err->message);
        return 0;
    }
    /* Without its .gitignore files, nobody can tell which of a step's new files may be shown. */
    bool is_stopped = patch_select(&patch, add_file, &section, err) < 0;
    if (is_stopped && !content_was_missing(err))
        return -1;
    budget->diffs -= smaller(section.html.size, budget->diffs);
    budget->compared -= section.compared;
    name_left_out(&section);
    add_names(&section);
    budget->text = section.names_room;
    if (section.html.size > 0 || is_stopped)
        html_add(page, "<h3>%s</h3>",
                 entry->kind == ENTRY_MERGE ? "Diff from the first parent" : "Diff");
    buffer_append(page, section.html.data, section.html.size);
    if (is_stopped)
        html_add(page, "<p class=\"note\">The diff is incomplete, because the store no longer has "
                       "the files that say what git ignores.</p>");
    if (section.is_cut || section.counts[REASON_NO_ROOM] > 0 || section.counts[REASON_LARGE] > 0)
        add_command_hint(entry, page);
    return buffer_check(&section.html, err);
}
