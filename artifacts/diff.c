#include "artifacts/diff.h"

#include <string.h>

#include "base/dir.h"

struct diff {
    struct store *store;
    change_visitor *visit;
    void *context;
    struct buffer path;
    const struct tree_entry *parents[DIR_MAX_DEPTH];
    size_t depth;
    size_t pairs; /* a few nodes can name each other so often as to stand for any number */
};

/* Either side may be NULL. Where both are set, both are folders or neither is. */
struct pair {
    const struct tree_entry *before;
    const struct tree_entry *after;
};

static const struct tree_entry *latest(const struct pair *pair)
{
    return pair->after ? pair->after : pair->before;
}

static bool is_folder(const struct tree_entry *entry)
{
    return entry->type == NODE_FOLDER;
}

static int byte_of_path(const struct tree_entry *entry, size_t at)
{
    return entry->name[at] ? (uint8_t)entry->name[at] : is_folder(entry) ? '/' : 0;
}

static int compare_pairs(const void *left, const void *right)
{
    const struct tree_entry *a = latest(left);
    const struct tree_entry *b = latest(right);
    size_t at = 0;
    while (a->name[at] && a->name[at] == b->name[at])
        at++;
    return byte_of_path(a, at) - byte_of_path(b, at);
}

static bool same(const struct tree_entry *a, const struct tree_entry *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == NODE_LINK)
        return strcmp(a->target, b->target) == 0;
    return a->mode == b->mode && digest_equal(&a->digest, &b->digest);
}

static void add_pair(struct buffer *pairs, const struct tree_entry *before,
                     const struct tree_entry *after)
{
    buffer_append(pairs, &(struct pair){before, after}, sizeof(struct pair));
}

static void pair_up(const struct tree *before, const struct tree *after, struct buffer *pairs)
{
    for (size_t i = 0, j = 0; i < before->count || j < after->count;) {
        int order = tree_compare_at(before, i, after, j);
        const struct tree_entry *old = order <= 0 ? &before->entries[i++] : NULL;
        const struct tree_entry *fresh = order >= 0 ? &after->entries[j++] : NULL;
        if (old && fresh && is_folder(old) != is_folder(fresh))
            add_pair(pairs, TAKE(old), NULL);
        if (!old || !fresh || !same(old, fresh))
            add_pair(pairs, old, fresh);
    }
}

static bool is_change_itself(const struct pair *pair)
{
    if (!is_folder(latest(pair)))
        return true;
    if (pair->before && pair->after)
        return pair->before->mode != pair->after->mode;
    struct digest empty = tree_empty();
    return digest_equal(&latest(pair)->digest, &empty);
}

static int diff_folders(struct diff *diff, const struct digest *before, const struct digest *after,
                        struct error *err);

static int diff_pair(struct diff *diff, const struct pair *pair, struct error *err)
{
    if (diff->depth == DIR_MAX_DEPTH)
        return error_set(err, ERROR_DAMAGED, "a state is nested deeper than the limit");
    if (++diff->pairs > 2 * DIR_MAX_ENTRIES)
        return error_set(err, ERROR_DAMAGED, "a state has more entries than the limit");
    if (buffer_check(&diff->path, err) < 0)
        return -1;
    enum change_kind kind = !pair->before ? CHANGE_ADDED
                            : pair->after ? CHANGE_MODIFIED
                                          : CHANGE_DELETED;
    struct change change = {kind, diff->path.data, latest(pair), diff->parents, diff->depth};
    int result = is_change_itself(pair) ? diff->visit(diff->context, &change, err) : 0;
    if (result != 0 || !is_folder(change.entry))
        return result;

    diff->parents[diff->depth++] = change.entry;
    result = diff_folders(diff, pair->before ? &pair->before->digest : NULL,
                          pair->after ? &pair->after->digest : NULL, err);
    diff->depth--;
    return result;
}

static int diff_folders(struct diff *diff, const struct digest *before, const struct digest *after,
                        struct error *err)
{
    if (before && after && digest_equal(before, after))
        return 0;
    OWNED_TREE old = {0};
    OWNED_TREE fresh = {0};
    if ((before && tree_load(diff->store, before, &old, err) < 0) ||
        (after && tree_load(diff->store, after, &fresh, err) < 0))
        return -1;

    OWNED_BUFFER list = {0};
    pair_up(&old, &fresh, &list);
    struct pair *pairs = (struct pair *)list.data;
    size_t count = list.size / sizeof *pairs;
    if (count > 0)
        qsort(pairs, count, sizeof *pairs, compare_pairs);

    int result = buffer_check(&list, err);
    for (size_t i = 0; i < count && result == 0; i++) {
        size_t mark = buffer_push_name(&diff->path, latest(&pairs[i])->name);
        result = diff_pair(diff, &pairs[i], err);
        buffer_truncate(&diff->path, mark);
    }
    return result;
}

int diff_states(struct store *store, const struct digest *before, const struct digest *after,
                change_visitor *visit, void *context, struct error *err)
{
    struct diff diff = {.store = store, .visit = visit, .context = context};
    int result = diff_folders(&diff, before, after, err);
    buffer_free(&diff.path);
    return result;
}

const char *diff_kind_name(enum change_kind kind)
{
    static const char *const names[] = {"added", "modified", "deleted"};
    return names[kind];
}

bool diff_writes_file(const struct change *change)
{
    return change->kind != CHANGE_DELETED && change->entry->type == NODE_FILE;
}
