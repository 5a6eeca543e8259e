/* Implements the MCP tools write_file, read_file and list_files. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "broker/channel/put.h"
#include "broker/mcp/tools.h"
#include "broker/view/describe.h"
#include "broker/view/retrieve.h"
#include "executor/setup/standard_mounts.h"

enum {
    TEXT_BYTES = 16 * 1024,
    MAX_FILES = 200,
    MAX_ROW_BYTES = 14 * 1024, /* for all the rows of one listing */
};

/* Returns the tree that the tool's `path` lies in, and the path within that tree. A model writes a
 * path as the code would, so it may begin with ~ or with the home folder. */
static enum state_tree find_tree(const struct tool_use *use, const char **path)
{
    static const char *const homes[] = {"~", STANDARD_HOME};
    *path = value_text(use->arguments, "path");
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        if (dir_contains(homes[i], *path)) {
            *path += strlen(homes[i]);
            *path += strspn(*path, "/");
            return STATE_HOME;
        }
    }
    return STATE_OUTBOX;
}

int tool_write_file(struct tool_use *use, struct error *err)
{
    OWNED_UPLOADED sent = {0};
    OWNED_ENTRY entry = {0};
    const json_t *content = json_object_get(use->arguments, "content");
    const char *path;
    if (find_tree(use, &path) == STATE_HOME)
        return error_set(err, ERROR_INVALID,
                         "write_file writes only in /outbox; write in home with run_command");
    struct uploaded_file *file = uploaded_add(&sent, path, err);
    if (!file)
        return -1;
    const json_t *executable = json_object_get(use->arguments, "executable");
    file->executable = json_is_true(executable);
    file->keeps_executable = !executable;
    if (!json_is_true(json_object_get(use->arguments, "base64")))
        value_to_bytes(content, &file->bytes);
    else if (strlen(json_string_value(content)) != json_string_length(content) ||
             !base64_decode(json_string_value(content), &file->bytes))
        return error_set(err, ERROR_INVALID,
                         "content is not base64, on one line and with its padding");
    if (buffer_check(&file->bytes, err) < 0 ||
        put_uploaded(use->broker, use->channel, &sent, &(struct put_options){0}, &entry, err) < 0)
        return -1;
    use->answer = json_pack("{ss ss ss sI}", "id", entry.self.id, "channel", entry.channel, "path",
                            file->path.data, "size", (json_int_t)file->bytes.size);
    OWNED_BUFFER note = {0};
    tool_use_note_new_channel(use, &entry, &note);
    tool_use_add_note(use, &note);
    return 0;
}

struct slice {
    uint64_t skip;
    struct buffer bytes;
};

static void slice_free(struct slice *slice)
{
    buffer_free(&slice->bytes);
}

static int write_to_slice(void *context, const void *data, size_t size, struct error *err)
{
    struct slice *slice = context;
    size_t skipped = slice->skip < size ? slice->skip : size;
    size_t room = TEXT_BYTES - slice->bytes.size;
    slice->skip -= skipped;
    buffer_append(&slice->bytes, (const char *)data + skipped,
                  size - skipped < room ? size - skipped : room);
    return buffer_check(&slice->bytes, err);
}

static bool is_text(const struct buffer *bytes)
{
    size_t odd = 0;
    for (size_t i = 0; i < bytes->size; i++)
        odd += tools_is_control_byte(bytes->data[i]);
    return strlen(buffer_text(bytes)) == bytes->size && odd <= 8 + bytes->size / 16;
}

int tool_read_file(struct tool_use *use, struct error *err)
{
    OWNED_LOCATION found = {0};
    if (tool_use_is_on_new_channel(use))
        return error_set(err, ERROR_NOT_FOUND, "there are no files in '%s' yet", use->channel);
    const char *path;
    enum state_tree tree = find_tree(use, &path);
    buffer_printf(&use->ref, ":%s", path);
    if (retrieve_find_file(use->broker, use->ref.data, tree, &found, err) < 0)
        return -1;
    const struct tree_entry *file = &found.item.entry;
    use->answer = json_pack("{sI}", "size", (json_int_t)file->size);
    describe_bytes(&use->answer, "path", found.path.data);
    int shown = tool_use_add_picture(use, file, err);
    if (shown != 0)
        return shown < 0 ? -1 : 0;

    uint64_t offset = tool_use_number(use, "offset");
    OWNED(slice_free) struct slice slice = {.skip = offset};
    if (object_read(use->broker->store, &file->digest, &(struct sink){write_to_slice, &slice},
                    err) < 0)
        return -1;
    if (!is_text(&slice.bytes)) {
        value_set(&use->answer, "note", json_string("It is not text. Look into it with run_code."));
        if (tree == STATE_OUTBOX)
            tool_use_add_link(use, found.entry.self.id, "files/", found.path.data, file->size);
        return 0;
    }
    bool more = offset + slice.bytes.size < file->size;
    size_t size = more ? text_complete_size(slice.bytes.data, slice.bytes.size) : slice.bytes.size;
    value_set(&use->answer, "text", value_from_lossy(slice.bytes.data, size));
    if (more)
        value_set(&use->answer, "next_offset", json_integer((json_int_t)offset + (json_int_t)size));
    return 0;
}

struct file_rows {
    json_t *list;
    uint64_t skip;
    size_t bytes;
};

static int add_row(void *context, const char *path, const struct tree_entry *entry,
                   struct error *err)
{
    struct file_rows *rows = context;
    if (rows->skip > 0) {
        rows->skip--;
        return 0;
    }
    if (json_array_size(rows->list) == MAX_FILES || rows->bytes > MAX_ROW_BYTES)
        return 1;
    json_t *row = json_pack("{so ss}", "name", value_from_lossy(entry->name, strlen(entry->name)),
                            "type", tree_type_name(entry->type));
    if (entry->type == NODE_FILE)
        value_set(&row, "size", json_integer((json_int_t)entry->size));
    rows->bytes += json_dumpb(row, NULL, 0, JSON_COMPACT);
    value_push(&rows->list, row);
    return 0;
}

int tool_list_files(struct tool_use *use, struct error *err)
{
    uint64_t offset = tool_use_number(use, "offset");
    struct file_rows rows = {.list = json_array(), .skip = offset};
    bool empty = tool_use_is_on_new_channel(use);
    const char *path;
    enum state_tree tree = find_tree(use, &path);
    buffer_printf(&use->ref, ":%s", path);
    int more = empty ? 0 : retrieve_listing(use->broker, use->ref.data, tree, add_row, &rows, err);
    uint64_t next = offset + json_array_size(rows.list);
    use->answer = json_pack("{so}", "files", rows.list);
    if (more > 0)
        value_set(&use->answer, "next_offset", json_integer((json_int_t)next));
    return more < 0 ? -1 : 0;
}
