/* Implements the MCP tools write_file and edit_file. Neither changes bytes that are not UTF-8
 * without saying so. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/text.h"
#include "broker/channel/put.h"
#include "broker/mcp/tool_paths.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

enum {
    MAX_EDITED_BYTES = 16 * MIB,
    MAX_NAMED_LINES = 5,
};

static struct uploaded_file *add_file(const struct tool_use *use, struct uploaded *sent,
                                      struct error *err)
{
    const char *path;
    if (tool_paths_find_tree(use, &path) == STATE_OUTBOX)
        return uploaded_add(sent, path, err);
    error_record(err, ERROR_INVALID,
                 "this tool writes only in /outbox; write in home with run_command");
    return NULL;
}

/* `expected` is as in put.h. */
static int put_file(struct tool_use *use, const struct uploaded *sent,
                    const struct tree_entry *expected, struct error *err)
{
    const struct uploaded_file *file = (const struct uploaded_file *)sent->files.data;
    OWNED_ENTRY entry = {0};
    if (buffer_check(&file->bytes, err) < 0 ||
        put_uploaded(use->broker, use->channel, sent, &(struct put_options){.expected = expected},
                     &entry, err) < 0)
        return -1;
    use->answer = json_pack("{ss ss ss sI}", "id", entry.self.id, "channel", entry.channel, "path",
                            file->path.data, "size", (json_int_t)file->bytes.size);
    tool_use_note_new_channel(use, &entry);
    return 0;
}

/* Returns 1 if a stored file is UTF-8, or 0. */
static int is_utf8(struct store *store, const struct digest *file, struct error *err)
{
    OWNED_READER *reader = NULL;
    OWNED_BUFFER held = {0};
    struct piece piece;
    int got = object_open(store, file, &reader, err);
    while (got >= 0 && (got = object_next(reader, &piece, err)) > 0) {
        buffer_append(&held, piece.data, piece.size);
        if (buffer_check(&held, err) < 0)
            return -1;
        size_t whole = text_complete_size(held.data, held.size);
        if (!text_is_utf8(held.data, whole))
            return 0;
        memmove(held.data, held.data + whole, held.size - whole);
        buffer_truncate(&held, held.size - whole);
    }
    return got < 0 ? -1 : held.size == 0;
}

/* read_file shows a byte that is not UTF-8 as U+FFFD, so writing that text back would lose the
 * byte. */
static int check_overwrite(struct tool_use *use, const struct uploaded_file *file,
                           struct error *err)
{
    OWNED_LOCATION old = {0};
    if (tool_paths_locate(use, &old, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    int was_utf8 = old.item.entry.type == NODE_FILE
                       ? is_utf8(use->broker->store, &old.item.entry.digest, err)
                       : 1;
    if (was_utf8 != 0)
        return was_utf8 < 0 ? -1 : 0;
    if (memmem(buffer_text(&file->bytes), file->bytes.size, REPLACEMENT_CHARACTER,
               strlen(REPLACEMENT_CHARACTER)))
        return error_set(err, ERROR_INVALID,
                         "%s is not UTF-8, and the content has U+FFFD where such bytes were, so "
                         "nothing was written; use edit_file, which keeps them, or give base64",
                         file->path.data);
    buffer_printf(&use->note, "The file that this replaced was not UTF-8, and the new one is. ");
    return 0;
}

int tool_write_file(struct tool_use *use, struct error *err)
{
    OWNED_UPLOADED sent = {0};
    const json_t *content = json_object_get(use->arguments, "content");
    struct uploaded_file *file = add_file(use, &sent, err);
    if (!file)
        return -1;
    const json_t *executable = json_object_get(use->arguments, "executable");
    file->executable = json_is_true(executable);
    file->keeps_mode = !executable;
    if (!json_is_true(json_object_get(use->arguments, "base64"))) {
        value_to_bytes(content, &file->bytes);
        if (check_overwrite(use, file, err) < 0)
            return -1;
    } else if (strlen(json_string_value(content)) != json_string_length(content) ||
               !base64_decode(json_string_value(content), &file->bytes)) {
        return error_set(err, ERROR_INVALID,
                         "content is not base64, on one line and with its padding");
    }
    return put_file(use, &sent, NULL, err);
}

/* None of the buffers holds a NUL. */
struct edit {
    const char *path;
    struct buffer text; /* the file as it is */
    struct buffer old;
    struct buffer new;
    bool replaces_all;
    uint64_t count; /* of the matches that do not overlap */
};

static void edit_free(struct edit *edit)
{
    buffer_free(&edit->text);
    buffer_free(&edit->old);
    buffer_free(&edit->new);
}

static bool has_only_crlf(const char *text)
{
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        if (at == text || at[-1] != '\r')
            return false;
    return strchr(text, '\n');
}

static void append_given(struct buffer *to, const char *given, bool adds_returns)
{
    for (const char *at = given; *at; at++)
        buffer_append(to, adds_returns && *at == '\n' ? "\r\n" : at,
                      adds_returns && *at == '\n' ? 2 : 1);
}

static bool is_ascii(const char *text)
{
    while (*text && (uint8_t)*text < 0x80)
        text++;
    return !*text;
}

/* Models write line ends as LF. In a file that has only CRLF, an LF therefore stands for CRLF,
 * unless the model has written a CR itself. */
static int read_edit(const struct tool_use *use, const struct tree_entry *file, struct edit *edit,
                     struct error *err)
{
    const char *old = value_text(use->arguments, "old_string");
    const char *new = value_text(use->arguments, "new_string");
    if (!old[0])
        return error_set(err, ERROR_INVALID, "old_string is empty; give the text to replace");
    if (strcmp(old, new) == 0)
        return error_set(err, ERROR_INVALID, "old_string and new_string are the same");
    if (file->size > MAX_EDITED_BYTES)
        return error_set(err, ERROR_INVALID, "%s is over %s; change it with run_command",
                         edit->path, units_size(MAX_EDITED_BYTES).text);
    if (object_load(use->broker->store, &file->digest, file->size, &edit->text, err) < 0)
        return -1;
    const char *text = buffer_text(&edit->text);
    if (strlen(text) != edit->text.size)
        return error_set(err, ERROR_INVALID,
                         "%s is binary or UTF-16, and not UTF-8 text; change it with run_code",
                         edit->path);
    if (!(is_ascii(old) && is_ascii(new)) && !text_is_utf8(text, edit->text.size))
        return error_set(err, ERROR_INVALID,
                         "%s is not UTF-8, so old_string and new_string may have only ASCII; edit "
                         "around the other characters, or use run_code with the file's encoding",
                         edit->path);
    bool adds_returns = !strchr(old, '\r') && !strchr(new, '\r') && has_only_crlf(text);
    append_given(&edit->old, old, adds_returns);
    append_given(&edit->new, new, adds_returns);
    return buffer_check(&edit->old, err) ?: buffer_check(&edit->new, err);
}

static const char *find_from(const struct edit *edit, const char *from)
{
    const char *end = buffer_text(&edit->text) + edit->text.size;
    return memmem(from, (size_t)(end - from), edit->old.data, edit->old.size);
}

static uint64_t line_of(const struct edit *edit, const char *place)
{
    uint64_t line = 1;
    for (const char *at = edit->text.data; at < place; at++)
        line += *at == '\n';
    return line;
}

/* Matches that overlap are several too, since the model cannot be known to mean the first. */
static int check_matches(const struct edit *edit, struct error *err)
{
    const char *text = buffer_text(&edit->text);
    const char *first = find_from(edit, text);
    if (!first)
        return error_set(err, ERROR_INVALID,
                         "old_string is not in %s, so nothing was changed; copy it from read_file, "
                         "with its exact spaces%s",
                         edit->path,
                         strchr(text, '\r') ? " and line ends, of which some are CRLF" : "");
    if (edit->replaces_all || !find_from(edit, first + 1))
        return 0;
    OWNED_BUFFER lines = {0};
    const char *at = first;
    for (size_t i = 0; at && i < MAX_NAMED_LINES; i++, at = find_from(edit, at + 1))
        buffer_printf(&lines, "%s%" PRIu64, i > 0 ? ", " : "", line_of(edit, at));
    return error_set(err, ERROR_INVALID,
                     "old_string is in %s more than once, at lines %s%s, so nothing was changed; "
                     "give more of the text around it, or set replace_all",
                     edit->path, buffer_text(&lines), at ? " and more" : "");
}

static int replace(struct edit *edit, struct buffer *to, struct error *err)
{
    const char *rest = edit->text.data;
    for (const char *match; to->size <= MAX_EDITED_BYTES && (match = find_from(edit, rest));) {
        buffer_append(to, rest, (size_t)(match - rest));
        buffer_append(to, buffer_text(&edit->new), edit->new.size);
        rest = match + edit->old.size;
        edit->count++;
    }
    buffer_append(to, rest, strlen(rest));
    if (to->size <= MAX_EDITED_BYTES)
        return 0;
    return error_set(err, ERROR_INVALID, "the edit would take %s over %s; use run_command",
                     edit->path, units_size(MAX_EDITED_BYTES).text);
}

int tool_edit_file(struct tool_use *use, struct error *err)
{
    OWNED_UPLOADED sent = {0};
    OWNED_LOCATION found = {0};
    struct uploaded_file *file = add_file(use, &sent, err);
    if (!file || tool_paths_locate_file(use, &found, err) < 0)
        return -1;
    OWNED(edit_free)
    struct edit edit = {.path = file->path.data,
                        .replaces_all =
                            json_is_true(json_object_get(use->arguments, "replace_all"))};
    struct tree_entry expected = found.item.entry;
    expected.name = edit.path;
    file->mode = expected.mode;
    if (read_edit(use, &expected, &edit, err) < 0 || check_matches(&edit, err) < 0 ||
        replace(&edit, &file->bytes, err) < 0 || put_file(use, &sent, &expected, err) < 0)
        return -1;
    value_set(&use->answer, "replaced", json_integer((json_int_t)edit.count));
    value_set(&use->answer, "line",
              json_integer((json_int_t)line_of(&edit, find_from(&edit, edit.text.data))));
    return 0;
}
