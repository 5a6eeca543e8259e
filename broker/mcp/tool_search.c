/* Implements the MCP tool search, which finds files by name and lines by content in a stored state.
 * It needs no container, and adds no entry. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/git/tree_ignore.h"
#include "artifacts/git/wildcard.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "broker/cache/stage_limits.h"
#include "broker/mcp/line_pattern.h"
#include "broker/mcp/tool_paths.h"
#include "broker/view/retrieve.h"

enum {
    MAX_ROWS = 100,
    MAX_ROW_BYTES = 12 * 1024, /* for all the rows of one answer */
    MAX_FILE_BYTES = 16 * MIB,
    SHOWN_LINE_BYTES = 200,
    MAX_GLOB_BYTES = 1000,
    MAX_GLOBS = 64, /* after braces have been expanded */
    PAGE_IS_FULL = 1,
};

struct search {
    struct store *store;
    struct line_pattern *pattern; /* or NULL to search only by name */
    struct buffer globs;          /* a list, which is empty if any name will do */
    size_t glob_count;
    bool skips_caches;
    bool skips_ignored;
    struct tree_ignore ignore;

    const char *prefix; /* what a model writes before a path of this tree */
    struct buffer path;
    size_t start_size; /* of the path at which the search began */

    json_t *rows;
    size_t bytes;
    uint64_t skip;
    struct few_paths left_out;
    struct few_paths too_large;
};

static void search_free(struct search *search)
{
    line_pattern_free(&search->pattern);
    buffer_free(&search->globs);
    tree_ignore_free(&search->ignore);
    buffer_free(&search->path);
    json_decref(search->rows);
    few_paths_free(&search->left_out);
    few_paths_free(&search->too_large);
}

/* Adds the glob, once for each choice in its braces. The innermost braces are expanded first. */
static int add_glob(struct search *search, const char *glob, struct error *err)
{
    const char *close = strchr(glob, '}');
    const char *open = close ? memrchr(glob, '{', (size_t)(close - glob)) : NULL;
    if (!open || !memchr(open, ',', (size_t)(close - open))) {
        const char *slash = strrchr(glob, '/');
        buffer_printf(&search->globs, "%s", glob + (strncmp(glob, "./", 2) == 0));
        buffer_append_item(&search->globs, slash && !slash[1] ? "**" : ""); /* a whole folder */
        return ++search->glob_count > MAX_GLOBS
                   ? error_set(err, ERROR_INVALID, "glob has over %d choices; give fewer",
                               MAX_GLOBS)
                   : buffer_check(&search->globs, err);
    }
    for (const char *choice = open + 1; choice <= close; choice += strcspn(choice, ",}") + 1) {
        OWNED_BUFFER one = {0};
        buffer_printf(&one, "%.*s%.*s%s", (int)(open - glob), glob, (int)strcspn(choice, ",}"),
                      choice, close + 1);
        if (buffer_check(&one, err) < 0 || add_glob(search, buffer_text(&one), err) < 0)
            return -1;
    }
    return 0;
}

/* A glob with a slash may start at the top, or at the folder that is searched. */
static bool is_selected(const struct search *search)
{
    const char *path = buffer_text(&search->path);
    const char *within = path + search->start_size + (path[search->start_size] == '/');
    for (const char *glob = NULL; (glob = buffer_next_item(&search->globs, glob));)
        if (wildcard_selects(glob, path) || wildcard_selects(glob, within))
            return true;
    return search->glob_count == 0;
}

static bool is_inside_character(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* Appends the part of a line that surrounds the match. */
static void append_excerpt(struct buffer *to, const struct buffer *line, size_t match)
{
    size_t lead = SHOWN_LINE_BYTES / 4;
    size_t from = line->size > SHOWN_LINE_BYTES && match > lead ? match - lead : 0;
    while (from > 0 && is_inside_character(line->data[from]))
        from--;
    size_t end = line->size - from > SHOWN_LINE_BYTES ? from + SHOWN_LINE_BYTES : line->size;
    while (end < line->size && is_inside_character(line->data[end]))
        end++;
    buffer_printf(to, "%s", from > 0 ? "..." : "");
    for (size_t at = from; at < end; at++)
        buffer_append(to, tools_is_control_byte(line->data[at]) ? "?" : line->data + at, 1);
    buffer_printf(to, "%s", end < line->size ? "..." : "");
}

/* Lists the present path, with a line of that file if `line` is set. Like the functions that call
 * it, this returns 0 to go on, PAGE_IS_FULL or -1. */
static int add_row(struct search *search, uint64_t number, const struct buffer *line, size_t match)
{
    if (search->skip > 0) {
        search->skip--;
        return 0;
    }
    if (json_array_size(search->rows) == MAX_ROWS || search->bytes > MAX_ROW_BYTES)
        return PAGE_IS_FULL;
    OWNED_BUFFER row = {0};
    buffer_printf(&row, "%s%s", search->prefix, buffer_text(&search->path));
    if (line) {
        buffer_printf(&row, ":%" PRIu64 ":", number);
        append_excerpt(&row, line, match);
    }
    search->bytes += row.size;
    value_push(&search->rows, row.failed ? NULL : value_from_lossy(row.data, row.size));
    return 0;
}

static int search_lines(struct search *search, const struct buffer *text, struct error *err)
{
    OWNED_BUFFER line = {0};
    const char *at = buffer_text(text);
    const char *end = at + text->size;
    at += strncmp(at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; /* a byte order mark */
    for (uint64_t number = 1; at < end; number++) {
        const char *stop = memchr(at, '\n', (size_t)(end - at)) ?: end;
        size_t start = 0;
        buffer_truncate(&line, 0);
        text_append_lossy(&line, at, (size_t)(stop - at) - (stop > at && stop[-1] == '\r'));
        at = stop + 1;
        int match =
            buffer_check(&line, err) ?: store_check_interrupt(search->store, err)
                ?: line_pattern_match(search->pattern, buffer_text(&line), line.size, &start, err);
        if (match < 0)
            return -1;
        if (match == LINE_TOO_COSTLY)
            few_paths_add(&search->too_large, search->path.data, search->path.size);
        if (match == LINE_MATCHES && add_row(search, number, &line, start) != 0)
            return PAGE_IS_FULL;
    }
    return 0;
}

/* A file is binary if it has a NUL, which is nearly always in its first piece. */
static int search_file(struct search *search, const struct tree_entry *file, struct error *err)
{
    OWNED_READER *reader = NULL;
    OWNED_BUFFER text = {0};
    struct piece piece;
    int got = object_open(search->store, &file->digest, &reader, err);
    while (got >= 0 && (got = object_next(reader, &piece, err)) > 0) {
        bool is_binary = memchr(piece.data, '\0', piece.size);
        if (is_binary || file->size > MAX_FILE_BYTES) {
            few_paths_add(is_binary ? &search->left_out : &search->too_large, search->path.data,
                          search->path.size);
            return 0;
        }
        buffer_append(&text, piece.data, piece.size);
    }
    return got < 0 || buffer_check(&text, err) < 0 ? -1 : search_lines(search, &text, err);
}

/* Returns 1 if the entry at the present path is not to be searched, or 0. */
static int is_left_out(struct search *search, const struct tree_entry *entry, struct error *err)
{
    bool is_folder = entry->type == NODE_FOLDER;
    size_t ignored = search->skips_caches ? tool_paths_find_clutter(entry->name, is_folder) : 0;
    if (strcmp(entry->name, ".git") == 0)
        return 1;
    if (ignored == 0 && search->skips_ignored &&
        tree_ignore_check(&search->ignore, search->path.data, is_folder, &ignored, err) < 0)
        return -1;
    if (ignored > 0)
        few_paths_add(&search->left_out, search->path.data, search->path.size);
    return ignored > 0;
}

static int search_entry(struct search *search, const struct tree_entry *entry, bool is_named,
                        struct error *err)
{
    if (buffer_check(&search->path, err) < 0 || store_check_interrupt(search->store, err) < 0)
        return -1;
    if (entry->type != NODE_FOLDER && !is_selected(search))
        return 0;
    int left_out = is_named ? 0 : is_left_out(search, entry, err);
    if (left_out != 0)
        return left_out < 0 ? -1 : 0;
    if (entry->type != NODE_FOLDER && !search->pattern)
        return add_row(search, 0, NULL, 0);
    if (entry->type != NODE_FOLDER)
        return entry->type == NODE_FILE ? search_file(search, entry, err) : 0;

    OWNED_TREE folder = {0};
    struct digest empty = tree_empty();
    int result = digest_equal(&entry->digest, &empty)
                     ? 0
                     : tree_load(search->store, &entry->digest, &folder, err);
    for (size_t i = 0; result == 0 && i < folder.count; i++) {
        size_t mark = buffer_push_name(&search->path, folder.entries[i].name);
        result = search_entry(search, &folder.entries[i], false, err);
        if (result == 0)
            buffer_truncate(&search->path, mark);
    }
    return result;
}

static int read_arguments(const struct tool_use *use, struct search *search, struct error *err)
{
    const char *pattern = value_text(use->arguments, "pattern");
    const char *glob = value_text(use->arguments, "glob");
    if (strlen(glob) > MAX_GLOB_BYTES)
        return error_set(err, ERROR_INVALID, "glob is over %d bytes; shorten it", MAX_GLOB_BYTES);
    if (strchr(pattern, '\n'))
        return error_set(err, ERROR_INVALID, "pattern is matched within one line; give only one");
    if (pattern[0] && line_pattern_compile(pattern, search->store, &search->pattern, err) < 0)
        return -1;
    return glob[0] ? add_glob(search,
                              glob + (dir_contains("/outbox", glob) ? strlen("/outbox") : 0), err)
                   : 0;
}

/* A folder that the model names is searched even if it is ignored. */
static int search_from(struct search *search, const struct location *start, bool takes_all,
                       struct error *err)
{
    size_t ignored = 0;
    search->prefix = start->tree == STATE_HOME ? "~/" : "";
    search->ignore = (struct tree_ignore){.store = search->store,
                                          .root = state_tree_files(&start->entry, start->tree),
                                          .reads_excludes = true};
    search->start_size = start->path.size;
    buffer_append(&search->path, buffer_text(&start->path), start->path.size);
    if (!takes_all && start->path.size > 0 &&
        tree_ignore_check(&search->ignore, start->path.data, true, &ignored, err) < 0)
        return -1;
    search->skips_caches = !takes_all;
    search->skips_ignored = !takes_all && ignored == 0;
    return search_entry(search, &start->item.entry, true, err);
}

int tool_search(struct tool_use *use, struct error *err)
{
    uint64_t offset = tool_use_number(use, "offset");
    OWNED_LOCATION start = {0};
    OWNED(search_free)
    struct search search = {.store = use->broker->store, .rows = json_array(), .skip = offset};
    if (read_arguments(use, &search, err) < 0 || tool_paths_locate(use, &start, err) < 0)
        return -1;
    OWNED_STAGE stage;
    stage_begin(&stage, use->broker, tool_use_reading_limits(use));
    int result =
        search_from(&search, &start, json_is_true(json_object_get(use->arguments, "all")), err);
    if (result < 0 && !tool_use_ran_out_of_time(&stage))
        return retrieve_check_kept(use->broker, &start, err), -1;

    size_t count = json_array_size(search.rows);
    use->answer = json_pack("{sO}", search.pattern ? "matches" : "files", search.rows);
    if (result == PAGE_IS_FULL) {
        value_set(&use->answer, "next_offset",
                  json_integer((json_int_t)offset + (json_int_t)count));
        buffer_printf(&use->note, "The list was cut; narrow the search, or go on with offset. ");
    }
    if (result < 0)
        buffer_printf(&use->note,
                      "The search ran out of time at %.200s, so the list is incomplete; narrow it "
                      "with path or glob, or use a simpler pattern. ",
                      buffer_text(&search.path));
    few_paths_tell(&search.too_large,
                   "Not searched in full, because the file or a line is too long, or the pattern "
                   "backtracks too much",
                   use);
    if (count == 0)
        few_paths_tell(&search.left_out, "Skipped as ignored, cached or binary", use);
    return 0;
}
