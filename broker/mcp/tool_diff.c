/* Implements the MCP tool diff, which shows the changes between two steps as `outseal diff --patch`
 * chooses them. The text is for reading, so a binary or very large file gets only one line. */
#include <string.h>

#include "artifacts/git/tree_ignore.h"
#include "artifacts/patch/patch_text.h"
#include "artifacts/receipt/json_values.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "broker/cache/stage_limits.h"
#include "broker/channel/channel.h"
#include "broker/mcp/model_steps.h"
#include "broker/mcp/tool_paths.h"
#include "broker/view/describe.h"
#include "broker/view/state_patch.h"

enum {
    /* Nothing can interrupt the comparison of one file, so its size bounds the time. */
    MAX_FILE_BYTES = 1024 * 1024,
    MAX_PASSED_STEPS = 20,
};

struct shown_diff {
    struct store *store;
    struct buffer path; /* Only the changes at or beneath this path are shown. */
    uint64_t skip;
    struct buffer text; /* grows until it is longer than one page */
    bool has_changes;
    bool has_path; /* One of the compared steps has `path`. */
    struct few_paths left_out;
};

static void shown_diff_free(struct shown_diff *shown)
{
    buffer_free(&shown->path);
    buffer_free(&shown->text);
    few_paths_free(&shown->left_out);
}

static bool is_wanted(const struct shown_diff *shown, const char *path)
{
    return shown->path.size == 0 || dir_contains(shown->path.data, path);
}

static bool is_too_large(const struct tree_entry *entry)
{
    return entry && entry->type == NODE_FILE && entry->size > MAX_FILE_BYTES;
}

static int describe(struct store *store, const struct patch_change *change, struct buffer *to,
                    struct error *err)
{
    if (is_too_large(change->before) || is_too_large(change->after)) {
        buffer_printf(to, "diff --git ");
        text_append_escaped(to, change->path, strlen(change->path));
        buffer_printf(to, "\nThe file was %s, and is too large to show.\n",
                      !change->before  ? "added"
                      : !change->after ? "deleted"
                                       : "changed");
        return buffer_check(to, err);
    }
    if (patch_text_append(store, change, to, err) < 0)
        return -1;
    const char *binary = strstr(buffer_text(to), "\nGIT binary patch\n");
    if (binary) {
        buffer_truncate(to, (size_t)(binary - to->data));
        buffer_printf(to, "\nThe file is binary.\n");
    }
    return buffer_check(to, err);
}

static int add_change(void *context, const struct patch_change *change, struct error *err)
{
    struct shown_diff *shown = context;
    if (!is_wanted(shown, change->path))
        return 0;
    size_t clutter = tool_paths_find_clutter(change->path + shown->path.size, false);
    if (clutter > 0) {
        few_paths_add(&shown->left_out, change->path, shown->path.size + clutter);
        return 0;
    }
    OWNED_BUFFER part = {0};
    if (describe(shown->store, change, &part, err) < 0)
        return -1;
    size_t skipped = shown->skip < part.size ? shown->skip : part.size;
    shown->skip -= skipped;
    shown->has_changes = true;
    buffer_append(&shown->text, part.data + skipped, part.size - skipped);
    return buffer_check(&shown->text, err) ?: shown->text.size > TOOL_TEXT_BYTES;
}

/* Finds the older step, as model_steps_resolve does. If the model named none, it is `steps` before
 * the newer one. */
static int find_base(const struct tool_use *use, unsigned steps, struct entry *base,
                     struct error *err)
{
    const char *since = value_text(use->arguments, "since");
    char channel[CHANNEL_MAX + 1];
    OWNED_BUFFER ref = {0};
    if (!since[0])
        buffer_printf(&ref, "%s~%u", use->ref.data, steps);
    else if (since[0] == '~')
        buffer_printf(&ref, "%s%s", use->channel, since);
    else if (tools_name_channel(use->broker->caller, since, channel, &(struct error){0}) == 0 &&
             channel_head(use->broker, channel, base, &(struct error){0}) > 0)
        return 0;
    else
        buffer_printf(&ref, "%s", since);
    return buffer_check(&ref, err) ?: model_steps_resolve(use->broker, ref.data, base, err);
}

/* A path that the model names is shown even if it is ignored. */
static int select_changes(struct state_patch *opened, struct shown_diff *shown, struct error *err)
{
    OWNED_TREE_IGNORE ignore = {.store = shown->store, .root = opened->patch.state};
    size_t ignored = 0;
    if (shown->path.size > 0 &&
        tree_ignore_check(&ignore, shown->path.data, true, &ignored, err) < 0)
        return -1;
    opened->patch.takes_ignored = ignored > 0;
    if (patch_select(&opened->patch, add_change, shown, err) < 0)
        return -1;
    for (const char *path = NULL, *reason = NULL; skipped_next(&opened->left_out, &path, &reason);)
        if (is_wanted(shown, path) && strcmp(reason, "git") != 0)
            few_paths_add(&shown->left_out, path, strlen(path));
    return 0;
}

static bool has_path(struct store *store, const struct digest *state, const struct buffer *path)
{
    struct tree_item item;
    return tree_lookup(store, state, buffer_text(path), &item, &(struct error){0}) == 0;
}

/* Fills `shown`, and makes the answer name both steps. A base before the channel's first entry is
 * the state that the channel began with, and this then returns 1. */
static int compare(struct tool_use *use, unsigned steps, struct shown_diff *shown,
                   struct error *err)
{
    OWNED_ENTRY base = {0};
    OWNED_STATE_PATCH opened = {0};
    const struct patch *patch = &opened.patch;
    bool from_start = find_base(use, steps, &base, err) < 0;
    if ((from_start && err->code != ERANGE) ||
        state_patch_open(use->broker, base.self.id, use->ref.data, false, &opened, err) < 0)
        return -1;
    if (from_start)
        opened.patch.before = *describe_base(use->broker, &base);
    if (select_changes(&opened, shown, err) < 0)
        return state_patch_explain(use->broker, &opened, err);
    shown->has_path |= has_path(shown->store, &patch->before, &shown->path) ||
                       has_path(shown->store, &patch->after, &shown->path);
    json_decref(use->answer);
    use->answer =
        json_pack("{ss ss}", "since", from_start ? "the start of the channel" : base.self.id,
                  "step", opened.sides[1].entry.self.id);
    return from_start;
}

int tool_diff(struct tool_use *use, struct error *err)
{
    uint64_t offset = tool_use_number(use, "offset");
    OWNED(shown_diff_free) struct shown_diff shown = {.store = use->broker->store, .skip = offset};
    const char *path;
    if (tool_paths_find_tree(use, &path) == STATE_HOME)
        return error_set(err, ERROR_INVALID, "diff compares only the working directory");
    if (tool_use_is_on_new_channel(use))
        return error_set(err, ERROR_NOT_FOUND, "there are no steps in '%s' yet", use->channel);
    OWNED_STAGE stage;
    stage_begin(&stage, use->broker, tool_use_reading_limits(use));
    /* The last step often wrote only caches, so by default such steps are passed over. */
    unsigned most = value_text(use->arguments, "since")[0] ? 1 : MAX_PASSED_STEPS;
    int result = ref_normalize_path(path, &shown.path, err);
    for (unsigned steps = 1; result == 0 && !shown.has_changes && steps <= most; steps++)
        result = compare(use, steps, &shown, err);
    if (result < 0)
        return -1;
    if (shown.path.size > 0 && !shown.has_path)
        return error_set(err, ERROR_NOT_FOUND, "neither step has '%s'", path);

    const char *text = buffer_text(&shown.text);
    bool has_more = shown.text.size > TOOL_TEXT_BYTES;
    const char *line_end = has_more ? memrchr(text, '\n', TOOL_TEXT_BYTES) : NULL;
    size_t size = !has_more  ? shown.text.size
                  : line_end ? (size_t)(line_end + 1 - text)
                             : text_complete_size(text, TOOL_TEXT_BYTES);
    tool_use_add_text(use, "diff", text, size);
    if (has_more) {
        value_set(&use->answer, "next_offset", json_integer((json_int_t)offset + (json_int_t)size));
        buffer_printf(&use->note, "The diff was cut; name a path, or go on with offset. ");
    }
    few_paths_tell(&shown.left_out, "Other changes, which are ignored or have no text", use);
    return 0;
}
