#include "artifacts/tree/tree.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/store/content.h"
#include "base/os/dir.h"

static const char header[] = "outseal-tree-1\n";

/* The largest node is that of a whole state in one folder, with the longest names. */
#define MAX_NODE_SIZE ((size_t)DIR_MAX_ENTRIES * (NAME_MAX + 64) + DIR_MAX_LINK_BYTES)

enum {
    SMALL_NODE_SIZE = 4096,
};

static _Thread_local struct tree_loader thread_loader;

void tree_free(struct tree *tree)
{
    if (tree->owner) {
        tree->owner->release_node(tree->owner);
    } else {
        free(tree->entries);
        buffer_free(&tree->bytes);
    }
    *tree = (struct tree){0};
}

bool tree_name_is_valid(const char *name)
{
    return name[0] && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

static bool parse_entry(struct cursor *from, struct tree_entry *entry)
{
    *entry = (struct tree_entry){.type = (enum node_type)cursor_number(from, 1)};
    entry->name = cursor_item(from);
    if (!tree_name_is_valid(entry->name))
        return false;
    if (entry->type == NODE_LINK) {
        entry->target = cursor_item(from);
        return entry->target[0] && strlen(entry->target) < PATH_MAX;
    }

    entry->mode = (unsigned)cursor_number(from, 2);
    cursor_copy(from, &entry->digest, sizeof entry->digest);
    unsigned floor = entry->type == NODE_FILE ? MODE_FILE_FLOOR : MODE_FOLDER_FLOOR;
    if (entry->mode > MODE_BITS || (entry->mode & floor) != floor)
        return false;
    if (entry->type != NODE_FILE)
        return entry->type == NODE_FOLDER;

    entry->size = cursor_number(from, 8);
    entry->mtime.tv_sec = (time_t)cursor_number(from, 8);
    entry->mtime.tv_nsec = (long)cursor_number(from, 4);
    return entry->size < UINT64_C(1) << 53 && entry->mtime.tv_nsec < 1000000000;
}

int tree_parse(struct tree *tree, struct error *err)
{
    size_t skip = strlen(header);
    if (strncmp(buffer_text(&tree->bytes), header, skip) != 0)
        return error_set(err, ERROR_DAMAGED, "not a tree node of a known version");

    struct cursor from = {.at = tree->bytes.data + skip, .left = tree->bytes.size - skip};
    OWNED_BUFFER entries = {0};
    for (const char *last = ""; from.left > 0;) {
        struct tree_entry entry;
        if (!parse_entry(&from, &entry) || from.failed || strcmp(last, entry.name) >= 0)
            return error_set(err, ERROR_DAMAGED, "a tree node is malformed");
        buffer_append(&entries, &entry, sizeof entry);
        last = entry.name;
    }
    if (buffer_check(&entries, err) < 0)
        return -1;
    tree->count = entries.size / sizeof *tree->entries;
    tree->entries = (struct tree_entry *)TAKE(entries.data);
    return 0;
}

int tree_read(struct object_reader *reader, struct tree *tree, struct error *err)
{
    struct sink sink = sink_to_buffer(&tree->bytes);
    return object_drain(reader, &sink, err) < 0 ? -1 : tree_parse(tree, err);
}

void tree_set_loader(struct tree_loader loader)
{
    thread_loader = loader;
}

int tree_load(struct store *store, const struct digest *digest, struct tree *tree,
              struct error *err)
{
    OWNED_READER *reader = NULL;
    if (object_open(store, digest, &reader, err) < 0)
        return -1;
    if (object_left(reader) > MAX_NODE_SIZE)
        return content_damaged(digest, "it is too large for its kind", err);
    if (thread_loader.load && object_left(reader) > SMALL_NODE_SIZE)
        return thread_loader.load(thread_loader.context, digest, reader, tree, err);
    return tree_read(reader, tree, err);
}

static int compare_to_name(const void *name, const void *entry)
{
    return strcmp(name, ((const struct tree_entry *)entry)->name);
}

const struct tree_entry *tree_find(const struct tree *tree, const char *name)
{
    if (tree->count == 0)
        return NULL;
    return bsearch(name, tree->entries, tree->count, sizeof *tree->entries, compare_to_name);
}

int tree_compare_entries(const void *a, const void *b)
{
    return compare_to_name(((const struct tree_entry *)a)->name, b);
}

bool tree_entry_is_same(const struct tree_entry *a, const struct tree_entry *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == NODE_LINK)
        return strcmp(a->target, b->target) == 0;
    return a->mode == b->mode && digest_equal(&a->digest, &b->digest);
}

int tree_compare_at(const struct tree *a, size_t i, const struct tree *b, size_t j)
{
    return i == a->count ? 1 : j == b->count ? -1 : strcmp(a->entries[i].name, b->entries[j].name);
}

void tree_start(struct buffer *node)
{
    buffer_append(node, header, strlen(header));
}

void tree_add(struct buffer *node, const struct tree_entry *entry)
{
    buffer_append_number(node, entry->type, 1);
    buffer_append_item(node, entry->name);
    if (entry->type == NODE_LINK) {
        buffer_append_item(node, entry->target);
        return;
    }
    buffer_append_number(node, entry->mode, 2);
    buffer_append(node, &entry->digest, sizeof entry->digest);
    if (entry->type == NODE_FILE) {
        buffer_append_number(node, entry->size, 8);
        buffer_append_number(node, (uint64_t)entry->mtime.tv_sec, 8);
        buffer_append_number(node, (uint64_t)entry->mtime.tv_nsec, 4);
    }
}

int tree_save(struct store *store, const struct buffer *node, struct digest *digest,
              struct error *err)
{
    struct object object;
    if (buffer_check(node, err) < 0 || object_put(store, node->data, node->size, &object, err) < 0)
        return -1;
    *digest = object.digest;
    return 0;
}

int tree_save_empty(struct store *store, struct digest *digest, struct error *err)
{
    OWNED_BUFFER node = {0};
    tree_start(&node);
    return tree_save(store, &node, digest, err);
}

int tree_save_with(struct store *store, const struct tree *base, const struct tree *changes,
                   struct digest *digest, struct error *err)
{
    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (size_t i = 0, j = 0; i < base->count || j < changes->count;) {
        int comparison = tree_compare_at(base, i, changes, j);
        tree_add(&node, comparison < 0 ? &base->entries[i] : &changes->entries[j]);
        i += comparison <= 0;
        j += comparison >= 0;
    }
    return tree_save(store, &node, digest, err);
}

struct digest tree_empty(void)
{
    return digest_of_text(header);
}

bool tree_is_empty(const struct digest *digest)
{
    struct digest empty = tree_empty();
    return digest_equal(digest, &empty);
}

void tree_item_set(struct tree_item *item, const struct tree_entry *entry)
{
    snprintf(item->name, sizeof item->name, "%s", entry->name);
    snprintf(item->target, sizeof item->target, "%s", entry->target ? entry->target : "");
    item->entry = *entry;
    item->entry.name = item->name;
    item->entry.target = item->target;
}

static int descend(struct store *store, struct tree_item *item, const char *name, struct error *err)
{
    if (item->entry.type == NODE_LINK)
        return error_set(err, ERROR_NOT_FOUND, "'%s' is a link to '%s', and links are not followed",
                         item->name, item->target);
    if (item->entry.type != NODE_FOLDER)
        return error_set(err, ERROR_NOT_FOUND, "'%s' is a file, not a folder", item->name);
    OWNED_TREE tree = {0};
    if (tree_load(store, &item->entry.digest, &tree, err) < 0)
        return -1;
    const struct tree_entry *entry = tree_find(&tree, name);
    if (!entry)
        return error_set(err, ERROR_NOT_FOUND,
                         "no such file or folder; 'outseal ls' shows what is there");
    tree_item_set(item, entry);
    return 0;
}

int tree_lookup(struct store *store, const struct digest *root, const char *path,
                struct tree_item *item, struct error *err)
{
    tree_item_set(
        item, &(struct tree_entry){.name = "", .type = NODE_FOLDER, .mode = 0755, .digest = *root});
    OWNED_MEMORY char *names = strdup(path);
    if (!names)
        return error_memory(err);
    char *rest = NULL;
    for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest))
        if (descend(store, item, name, err) < 0)
            return -1;
    return 0;
}

static int call_visitor(const struct tree_walk *walk, tree_visitor *visitor,
                        const struct tree_entry *entry, struct error *err)
{
    return visitor && visitor(walk->context, entry, err) < 0 ? -1 : 0;
}

/* Returns 1 once the folder's node is loaded, or 0 if the folder is to be skipped. */
static int enter_folder(const struct tree_walk *walk, const struct tree_entry *folder,
                        struct tree *node, struct error *err)
{
    if (walk->seen && digest_set_has(walk->seen, &folder->digest))
        return 0;
    int entered = walk->enter ? walk->enter(walk->context, folder, node, err)
                  : tree_load(walk->store, &folder->digest, node, err) < 0 ? -1
                                                                           : 1;
    if (entered < 0 && walk->missing && content_was_missing(err))
        return call_visitor(walk, walk->missing, folder, err);
    return entered;
}

/* After a failure, `at` still names the entry that failed. */
static int walk_entry(const struct tree_walk *walk, const struct tree_entry *entry,
                      struct tree_position *at, struct error *err)
{
    if (buffer_check(&at->path, err) < 0)
        return -1;
    if (entry->type != NODE_FOLDER)
        return call_visitor(walk, walk->visit, entry, err);
    OWNED_TREE node = {0};
    int entered = enter_folder(walk, entry, &node, err);
    if (entered <= 0)
        return entered;
    if (at->depth > DIR_MAX_DEPTH + 1) /* an inbox holds states, one level down */
        return error_set(err, ERROR_DAMAGED, "it is nested deeper than the limit");
    if (call_visitor(walk, walk->visit, entry, err) < 0)
        return -1;

    size_t folder_end = at->path.size;
    at->depth++;
    for (size_t i = 0; i < node.count; i++) {
        buffer_append(&at->path, "/", 1);
        buffer_append(&at->path, node.entries[i].name, strlen(node.entries[i].name));
        if (walk_entry(walk, &node.entries[i], at, err) < 0)
            return -1;
        buffer_truncate(&at->path, folder_end);
    }
    at->depth--;
    if (call_visitor(walk, walk->leave, entry, err) < 0)
        return -1;
    return walk->seen && digest_set_add(walk->seen, &entry->digest, err) < 0 ? -1 : 0;
}

int tree_walk(const struct tree_walk *walk, const char *name, const struct digest *root,
              struct error *err)
{
    struct tree_entry top = {.name = name ?: "", .type = NODE_FOLDER, .digest = *root};
    struct tree_position own = {0};
    struct tree_position *at = walk->position ?: &own;
    at->depth = 0;
    buffer_truncate(&at->path, 0);
    buffer_append(&at->path, top.name, strlen(top.name));
    int result = walk_entry(walk, &top, at, err);
    if (result < 0 && name)
        error_record_context(err, "%s", buffer_text(&at->path));
    buffer_free(&own.path);
    return result;
}

const char *tree_type_name(enum node_type type)
{
    return type == NODE_FILE ? "file" : type == NODE_FOLDER ? "folder" : "link";
}
