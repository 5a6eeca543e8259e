/* Implements the MCP tools read_file and list_files. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "broker/mcp/tool_paths.h"
#include "broker/mcp/tool_result.h"
#include "broker/view/describe.h"
#include "broker/view/media_type.h"
#include "broker/view/retrieve.h"

enum {
    MAX_FILES = 200,
    MAX_ROW_BYTES = 14 * 1024, /* for all the rows of one listing */
};

/* The part of a file that one answer shows. Lines are counted from 1. */
struct slice {
    uint64_t offset; /* Bytes before this one are not wanted. */
    uint64_t first_line;
    uint64_t last_line;

    uint64_t seen;    /* how many bytes of the file have passed */
    uint64_t lines;   /* how many lines those bytes begin */
    bool within_line; /* The last of those bytes did not end a line. */
    uint64_t start;   /* the offset of `bytes` in the file */
    struct buffer bytes;
    bool is_cut; /* Some of what is wanted did not fit. */
};

static void slice_free(struct slice *slice)
{
    buffer_free(&slice->bytes);
}

static void take_part_of_line(struct slice *slice, const char *part, size_t size)
{
    uint64_t unwanted = slice->offset > slice->seen ? slice->offset - slice->seen : 0;
    size_t room = TOOL_TEXT_BYTES - slice->bytes.size;
    if (slice->lines < slice->first_line || slice->lines > slice->last_line || unwanted >= size)
        return;
    if (slice->bytes.size == 0)
        slice->start = slice->seen + unwanted;
    slice->is_cut |= size - unwanted > room;
    buffer_append(&slice->bytes, part + unwanted, size - unwanted < room ? size - unwanted : room);
}

static int write_to_slice(void *context, const void *data, size_t size, struct error *err)
{
    struct slice *slice = context;
    for (const char *at = data, *end = at + size; at < end;) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        size_t part = (size_t)((line_end ? line_end + 1 : end) - at);
        slice->lines += !slice->within_line;
        take_part_of_line(slice, at, part);
        slice->within_line = !line_end;
        slice->seen += part;
        at += part;
    }
    return buffer_check(&slice->bytes, err);
}

static bool is_text(const struct buffer *bytes)
{
    size_t odd = 0;
    for (size_t i = 0; i < bytes->size; i++)
        odd += tools_is_control_byte(bytes->data[i]);
    return strlen(buffer_text(bytes)) == bytes->size && odd <= 8 + bytes->size / 16;
}

/* A slice that is cut ends with a whole line, unless its first line is too long. */
static void add_slice(struct tool_use *use, const struct slice *slice, bool by_lines)
{
    const char *text = buffer_text(&slice->bytes);
    size_t size = slice->bytes.size;
    const char *line_end = memrchr(text, '\n', size);
    if (slice->is_cut)
        size = line_end ? (size_t)(line_end + 1 - text) : text_complete_size(text, size);
    value_set(&use->answer, "lines", json_integer((json_int_t)slice->lines));
    if (by_lines && size > 0) {
        uint64_t last = slice->first_line;
        for (size_t at = 0; at + 1 < size; at++)
            last += text[at] == '\n';
        value_set(&use->answer, "start_line", json_integer((json_int_t)slice->first_line));
        value_set(&use->answer, "end_line", json_integer((json_int_t)last));
    }
    tool_use_add_text(use, "text", text, size);
    if (slice->is_cut)
        value_set(&use->answer, "next_offset",
                  json_integer((json_int_t)slice->start + (json_int_t)size));
}

int tool_read_file(struct tool_use *use, struct error *err)
{
    OWNED_LOCATION found = {0};
    OWNED(slice_free)
    struct slice slice = {.offset = tool_use_number(use, "offset"),
                          .first_line = tool_use_number(use, "start_line") ?: 1,
                          .last_line = tool_use_number(use, "end_line") ?: UINT64_MAX};
    if (slice.first_line > slice.last_line)
        return error_set(err, ERROR_INVALID, "end_line is before start_line");
    if (tool_paths_locate_file(use, &found, err) < 0)
        return -1;
    const struct tree_entry *file = &found.item.entry;
    use->answer = json_pack("{sI}", "size", (json_int_t)file->size);
    describe_bytes(&use->answer, "path", found.path.data);
    int is_picture = media_is_named_as_image(file->name)
                         ? tool_result_add_picture(use, found.path.data,
                                                   &(struct object){file->digest, file->size}, err)
                         : 0;
    if (is_picture < 0 ||
        (!is_picture && object_read(use->broker->store, &file->digest,
                                    &(struct sink){write_to_slice, &slice}, err) < 0))
        return -1;
    if (is_picture || !is_text(&slice.bytes)) {
        buffer_printf(&use->note, "%s",
                      is_picture ? "" : "It is not text. Look into it with run_code. ");
        if (found.tree == STATE_OUTBOX)
            tool_use_add_link(use, found.entry.self.id, "files/", found.path.data, file->size);
        return 0;
    }
    if (slice.first_line > 1 && slice.first_line > slice.lines)
        return error_set(err, ERROR_INVALID,
                         "start_line is past the end; the last line is %" PRIu64, slice.lines);
    add_slice(use, &slice,
              slice.offset == 0 && (slice.first_line > 1 || slice.last_line < UINT64_MAX));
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
    OWNED_LOCATION found = {0};
    const char *path;
    enum state_tree tree = tool_paths_find_tree(use, &path);
    bool empty =
        tool_use_is_on_new_channel(use) && (path[0] != '/' || dir_contains("/outbox", path));
    int more = empty ? 0 : tool_paths_locate(use, &found, err);
    buffer_printf(&use->ref, ":%s", path);
    if (!empty && more == 0)
        more = retrieve_listing(use->broker, use->ref.data, tree, add_row, &rows, err);
    uint64_t next = offset + json_array_size(rows.list);
    use->answer = json_pack("{so}", "files", rows.list);
    if (more > 0)
        value_set(&use->answer, "next_offset", json_integer((json_int_t)next));
    return more < 0 ? -1 : 0;
}
