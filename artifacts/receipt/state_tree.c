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
        if (!name || !name[0] || strcmp(name, trees[*tree].name) == 0)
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

bool state_tree_is_omitted(const struct entry *entry, enum state_tree tree)
{
    return entry->parent_omitted[tree] && !state_tree_changed(entry, tree);
}

bool state_tree_omits(const struct entry *entry, const struct digest *digest)
{
    struct optional_digest named = {.present = true, .digest = *digest};
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++)
        if (state_tree_is_omitted(entry, tree) &&
            state_tree_equal(state_tree_of(entry, tree), named))
            return true;
    return false;
}

void state_tree_inherit(struct entry *entry, const struct entry *from)
{
    entry->home = entry->parent_home = from->home;
    entry->root = entry->parent_root = from->root;
    for (enum state_tree tree = STATE_HOME; tree < STATE_TREE_COUNT; tree++)
        entry->parent_omitted[tree] = state_tree_is_omitted(from, tree);
}
