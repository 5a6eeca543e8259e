#include "broker/upload_list.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"

#define NAME_PREFIX ".outseal-skipped-"

void upload_list_encode(const struct skipped *skipped, struct buffer *name, struct buffer *content)
{
    buffer_printf(content, "%" PRIu64 "%c", skipped->count, '\0');
    buffer_append(content, skipped->items.data, skipped->items.size);
    content->failed |= skipped->items.failed;
    struct digest digest = digest_of(content->data, content->size);
    buffer_printf(name, NAME_PREFIX "%s", digest_hex(&digest).text);
}

static bool is_list(const struct tree_entry *entry)
{
    return entry->type == NODE_FILE &&
           strncmp(entry->name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0 &&
           strcmp(entry->name + strlen(NAME_PREFIX), digest_hex(&entry->digest).text) == 0;
}

/* The caller's reasons are signed and shown, so only those that a walk can give are taken. */
static bool is_known_reason(const char *reason)
{
    static const char *const known[] = {
        SKIPPED_IGNORED, SKIPPED_CREDENTIALS, SKIPPED_STORE,        "fifo", "socket",
        "device",        "special_mode_bits", "extended_attributes"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(reason, known[i]) == 0)
            return true;
    return false;
}

static int decode(struct store *store, const struct tree_entry *file, struct skipped *skipped,
                  struct error *err)
{
    OWNED_BUFFER content = {0};
    uint64_t count = 0;
    if (file->size <= 2 * MIB && object_load(store, &file->digest, 2 * MIB, &content, err) < 0)
        return -1;
    struct cursor at = {.at = buffer_text(&content), .left = content.size};
    bool valid = units_parse_count(cursor_item(&at), &count, err) == 0 && count <= UINT32_MAX;
    while (valid && at.left > 0 && !at.failed) {
        const char *path = cursor_item(&at);
        const char *reason = cursor_item(&at);
        valid = is_known_reason(reason);
        skipped_add(skipped, path, reason);
    }
    if (!valid || at.failed || skipped->count > count)
        return error_set(err, ERROR_INVALID, "the list of skipped files is malformed; leave out %s",
                         file->name);
    skipped->count = count;
    return 0;
}

int upload_list_extract(struct store *store, struct digest *tree, struct skipped *skipped,
                        struct error *err)
{
    OWNED_TREE top = {0};
    OWNED_BUFFER rest = {0};
    const struct tree_entry *list = NULL;
    if (tree_load(store, tree, &top, err) < 0)
        return -1;
    tree_start(&rest);
    for (size_t i = 0; i < top.count; i++) {
        if (!list && is_list(&top.entries[i]))
            list = &top.entries[i];
        else
            tree_add(&rest, &top.entries[i]);
    }
    if (!list)
        return 0;
    return decode(store, list, skipped, err) < 0 ? -1 : tree_save(store, &rest, tree, err);
}
