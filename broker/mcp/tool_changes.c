#include "broker/mcp/tool_changes.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/mcp/tool_paths.h"
#include "broker/mcp/tool_result.h"
#include "broker/view/describe.h"
#include "broker/view/media_type.h"

enum {
    MAX_CHANGES = 50,
    MAX_CHANGE_BYTES = 6 * 1024, /* for all the changes of one answer */
    FOLDER_SHARE = 10,
    HIDDEN_FOLDER_SHARE = 4,
    MAX_LINKS = 10,
    MAX_TRIED_PICTURES = 8,
};

struct listed_changes {
    struct tool_use *use;
    const struct entry *entry;
    json_t *rows;
    json_t *waiting; /* the rows that were beyond their folder's share */
    uint64_t count;
    size_t bytes;
    struct buffer folder; /* whose share the last change counted against */
    uint64_t in_folder;
    unsigned links;
    unsigned pictures;
    struct few_paths clutter;
};

static void listed_changes_free(struct listed_changes *list)
{
    json_decref(list->rows);
    json_decref(list->waiting);
    buffer_free(&list->folder);
    few_paths_free(&list->clutter);
}

static bool list_row(struct listed_changes *list, json_t *row)
{
    size_t size = json_dumpb(row, NULL, 0, JSON_COMPACT);
    if (json_array_size(list->rows) == MAX_CHANGES || list->bytes + size > MAX_CHANGE_BYTES)
        return false;
    list->bytes += size;
    value_push(&list->rows, json_incref(row));
    return true;
}

/* Counts the change against its first folder whose name begins with a dot, or else against its top
 * folder. Returns whether it is within that folder's share. */
static bool take_share(struct listed_changes *list, const struct change *change, bool *is_hidden)
{
    size_t size = 0;
    *is_hidden = false;
    for (size_t i = 0; i < change->depth && !*is_hidden; i++) {
        size += strlen(change->parents[i]->name) + 1;
        *is_hidden = change->parents[i]->name[0] == '.';
    }
    if (size == 0)
        return true;
    size = *is_hidden ? size : strlen(change->parents[0]->name) + 1;
    if (list->folder.size != size || memcmp(list->folder.data, change->path, size) != 0) {
        buffer_truncate(&list->folder, 0);
        buffer_append(&list->folder, change->path, size);
        list->in_folder = 0;
    }
    return list->in_folder++ < (*is_hidden ? HIDDEN_FOLDER_SHARE : FOLDER_SHARE);
}

static int offer_picture(struct listed_changes *list, const struct change *change,
                         struct error *err)
{
    const struct tree_entry *file = change->entry;
    if (!media_is_named_as_image(file->name) || list->pictures == MAX_TRIED_PICTURES ||
        !tool_result_takes_pictures(list->use))
        return 0;
    list->pictures++;
    return tool_result_add_picture(list->use, change->path,
                                   &(struct object){file->digest, file->size}, err);
}

static int add_change(void *context, const struct change *change, struct error *err)
{
    struct listed_changes *list = context;
    list->count++;
    size_t clutter = tool_paths_find_clutter(change->path, change->entry->type == NODE_FOLDER);
    if (clutter > 0) {
        few_paths_add(&list->clutter, change->path, clutter);
        return 0;
    }
    bool is_hidden;
    bool has_share = take_share(list, change, &is_hidden);
    bool listed = false;
    if (json_array_size(has_share ? list->rows : list->waiting) < MAX_CHANGES) {
        json_auto_t *row = describe_change(change);
        json_object_del(row, "digest");
        if (has_share)
            listed = list_row(list, row);
        else
            value_push(&list->waiting, TAKE(row));
    }
    if (list->entry->kind != ENTRY_RUN || !diff_writes_file(change) || (is_hidden && !has_share))
        return 0;
    int offered = offer_picture(list, change, err);
    if ((offered > 0 && strlen(change->path) < NAME_MAX) || (listed && list->links++ < MAX_LINKS))
        tool_use_add_link(list->use, list->entry->self.id, "files/", change->path,
                          change->entry->size);
    return offered < 0 ? -1 : 0;
}

int tool_changes_add(struct tool_use *use, const struct digest *before, const struct entry *entry,
                     struct error *err)
{
    OWNED(listed_changes_free)
    struct listed_changes list = {
        .use = use, .entry = entry, .rows = json_array(), .waiting = json_array()};
    if (diff_states(use->broker->store, before, &entry->state, add_change, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list.waiting); i++)
        list_row(&list, json_array_get(list.waiting, i));
    uint64_t unlisted = list.count - json_array_size(list.rows);
    value_set(&use->answer, "changes", TAKE(list.rows));
    if (unlisted > 0)
        value_set(&use->answer, "more_changes", json_integer((json_int_t)unlisted));
    few_paths_tell(&list.clutter, "Changes in these folders are only counted", use);
    return 0;
}
