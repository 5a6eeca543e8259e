#include "artifacts/tree/diff.h"

#include <string.h>

#include "base/os/dir.h"

struct diff {
    struct store *store;
    change_visitor *visit;
    void *context;
    struct buffer path;
    const struct tree_entry *parents[DIR_MAX_DEPTH];
    size_t depth;
    /* This count is bounded, because a few nodes that name each other many times can stand for any
     * number of entries. */
    size_t pairs;
};

/* Either side may be NULL. If both are set, either both are folders or neither is. */
struct entry_pair {
    const struct tree_entry *before;
    const struct tree_entry *after;
};

static const struct tree_entry *latest(const struct entry_pair *pair)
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

static int compare_paths(const struct entry_pair *left, const struct entry_pair *right)
{
    const struct tree_entry *a = latest(left);
    const struct tree_entry *b = latest(right);
    size_t at = 0;
    while (a->name[at] && a->name[at] == b->name[at])
        at++;
    return byte_of_path(a, at) - byte_of_path(b, at);
}

static bool is_change_itself(const struct entry_pair *pair)
{
    if (!is_folder(latest(pair)))
        return true;
    if (pair->before && pair->after)
        return pair->before->mode != pair->after->mode;
    return tree_is_empty(&latest(pair)->digest);
}

static int diff_folders(struct diff *diff, const struct digest *before, const struct digest *after,
                        struct error *err);

static int diff_pair(struct diff *diff, const struct entry_pair *pair, struct error *err)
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
    struct change change = {.kind = kind,
                            .path = diff->path.data,
                            .entry = latest(pair),
                            .before = pair->before,
                            .parents = diff->parents,
                            .depth = diff->depth};
    int result = is_change_itself(pair) ? diff->visit(diff->context, &change, err) : 0;
    if (result != 0 || !is_folder(change.entry))
        return result;

    diff->parents[diff->depth++] = change.entry;
    result = diff_folders(diff, pair->before ? &pair->before->digest : NULL,
                          pair->after ? &pair->after->digest : NULL, err);
    diff->depth--;
    return result;
}

static int diff_child(struct diff *diff, const struct entry_pair *pair, struct error *err)
{
    size_t mark = buffer_push_name(&diff->path, latest(pair)->name);
    int result = diff_pair(diff, pair, err);
    buffer_truncate(&diff->path, mark);
    return result;
}

/* Visits the deferred folders whose paths come before that of `next`, or all of them for NULL. */
static int diff_deferred(struct diff *diff, struct buffer *deferred, const struct entry_pair *next,
                         struct error *err)
{
    int result = 0;
    while (result == 0 && deferred->size > 0) {
        struct entry_pair top;
        memcpy(&top, deferred->data + deferred->size - sizeof top, sizeof top);
        if (next && compare_paths(&top, next) > 0)
            break;
        buffer_truncate(deferred, deferred->size - sizeof top);
        result = diff_child(diff, &top, err);
    }
    return result;
}

/* Pairs arrive in order of name, and must be visited in order of path. The two differ only in that
 * a folder "a", whose path is "a/", comes after names like "a.c". So each folder waits on a stack
 * until such names have passed, and no memory is needed in proportion to the size of a node. */
static int diff_in_order(struct diff *diff, struct buffer *deferred, struct entry_pair pair,
                         struct error *err)
{
    int result = diff_deferred(diff, deferred, &pair, err);
    if (result != 0)
        return result;
    if (!is_folder(latest(&pair)))
        return diff_child(diff, &pair, err);
    buffer_append(deferred, &pair, sizeof pair);
    return buffer_check(deferred, err);
}

static int diff_nodes(struct diff *diff, const struct tree *before, const struct tree *after,
                      struct error *err)
{
    OWNED_BUFFER deferred = {0};
    int result = 0;
    for (size_t i = 0, j = 0; result == 0 && (i < before->count || j < after->count);) {
        int comparison = tree_compare_at(before, i, after, j);
        struct entry_pair pair = {.before = comparison <= 0 ? &before->entries[i++] : NULL,
                                  .after = comparison >= 0 ? &after->entries[j++] : NULL};
        if (pair.before && pair.after && is_folder(pair.before) != is_folder(pair.after))
            result = diff_in_order(diff, &deferred,
                                   (struct entry_pair){.before = TAKE(pair.before)}, err);
        if (result == 0 &&
            (!pair.before || !pair.after || !tree_entry_is_same(pair.before, pair.after)))
            result = diff_in_order(diff, &deferred, pair, err);
    }
    return result ?: diff_deferred(diff, &deferred, NULL, err);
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
    return diff_nodes(diff, &old, &fresh, err);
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
