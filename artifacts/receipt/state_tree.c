#include "artifacts/receipt/state_tree.h"

#include <string.h>

static const struct {
    const char *name;
    const char *label;
} trees[STATE_TREE_COUNT] = {
    [STATE_OUTBOX] = {.name = "outbox", .label = "/outbox"},
    [STATE_HOME] = {.name = "home", .label = "/home/sandbox"},
    [STATE_ROOT] = {.name = "root", .label = "root"},
};

const char *state_tree_name(enum state_tree tree)
{
    return trees[tree].name;
}

int state_tree_parse(const char *name, enum state_tree *tree, struct error *err)
{
    for (*tree = 0; *tree < STATE_TREE_COUNT; ++*tree)
        if (!name || strcmp(name, trees[*tree].name) == 0)
            return 0;
    return error_set(err, ERROR_INVALID, "a state has no tree '%s'; choose outbox, home or root",
                     name);
}

const char *state_tree_label(enum state_tree tree)
{
    return trees[tree].label;
}

struct optional_digest state_tree_of(const struct entry *entry, enum state_tree tree)
{
    if (tree == STATE_OUTBOX)
        return (struct optional_digest){.present = true, .digest = entry->state};
    return tree == STATE_HOME ? entry->home : entry->root;
}

struct optional_digest state_tree_before(const struct entry *entry, enum state_tree tree)
{
    if (tree == STATE_OUTBOX)
        return (struct optional_digest){.present = true, .digest = entry->parent_state};
    return tree == STATE_HOME ? entry->parent_home : entry->parent_root;
}

bool state_tree_equal(struct optional_digest a, struct optional_digest b)
{
    return a.present == b.present && (!a.present || digest_equal(&a.digest, &b.digest));
}

bool state_tree_changed(const struct entry *entry, enum state_tree tree)
{
    return !state_tree_equal(state_tree_before(entry, tree), state_tree_of(entry, tree));
}

static bool is_named(const struct entry *entry, enum state_tree tree, const struct digest *digest)
{
    return state_tree_equal(state_tree_of(entry, tree),
                            (struct optional_digest){.present = true, .digest = *digest});
}

bool state_tree_is_home_or_root(const struct entry *entry, const struct digest *digest)
{
    return is_named(entry, STATE_HOME, digest) || is_named(entry, STATE_ROOT, digest);
}

struct digest state_tree_files(const struct entry *entry, enum state_tree tree)
{
    struct optional_digest top = state_tree_of(entry, tree);
    return top.present ? top.digest : tree_empty();
}

struct digest state_tree_files_before(const struct entry *entry, enum state_tree tree)
{
    struct optional_digest top = state_tree_before(entry, tree);
    bool replaced = entry->parent_omitted[tree] && state_tree_changed(entry, tree);
    return top.present && !replaced ? top.digest : tree_empty();
}

bool state_tree_was_written(const struct entry *entry, enum state_tree tree)
{
    struct digest before = state_tree_files_before(entry, tree);
    struct digest after = state_tree_files(entry, tree);
    return !digest_equal(&before, &after);
}

bool state_tree_is_omitted(const struct entry *entry, enum state_tree tree)
{
    return entry->parent_omitted[tree] && !state_tree_changed(entry, tree);
}

bool state_tree_omits(const struct entry *entry, const struct digest *digest)
{
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++)
        if (state_tree_is_omitted(entry, tree) && is_named(entry, tree, digest))
            return true;
    return false;
}

bool state_tree_replaced_home(const struct entry *entry)
{
    return entry_sees_home(entry) && entry->parent_omitted[STATE_HOME];
}

void state_tree_inherit(struct entry *entry, const struct entry *from)
{
    entry->home = entry->parent_home = from->home;
    entry->root = entry->parent_root = from->root;
    entry->image = entry_pinned_image(from);
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++)
        entry->parent_omitted[tree] = state_tree_is_omitted(from, tree);
}
