/* Fuzzes the parser of one tree node. fuzz_bundle.c covers trees of several nodes. */
#include "artifacts/tree/tree.h"
#include "tests/fuzz/fuzz.h"

static void seed_node(const struct tree_entry *entries, size_t count)
{
    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (size_t i = 0; i < count; i++)
        tree_add(&node, &entries[i]);
    fuzz_seed(node.data, node.size);
}

void fuzz_prepare(void)
{
    static char longest[PATH_MAX];
    memset(longest, 'x', sizeof longest - 1);
    const struct tree_entry entries[] = {
        {"...", NODE_FOLDER, .mode = 0755},
        {"a", NODE_FILE, 0644, .size = 3, .mtime = {-1, 999999999}},
        {"a\xff", NODE_LINK, .target = "../b"},
        {longest + sizeof longest - 1 - NAME_MAX, NODE_LINK, .target = longest},
    };
    seed_node(entries, 1);
    seed_node(entries, 3);
    seed_node(entries, 4);
}

/* Checks everything that a checkout assumes about a node. */
static void check_entry(const struct tree_entry *entry)
{
    size_t size = strlen(entry->name);
    CHECK(size <= NAME_MAX && !strchr(entry->name, '/'));
    CHECK(size > 2 || !fuzz_is_made_of(entry->name, "."));
    CHECK(entry->mode <= MODE_BITS);
    if (entry->type == NODE_LINK)
        CHECK(entry->target[0] && strlen(entry->target) < PATH_MAX);
    else if (entry->type == NODE_FOLDER)
        CHECK((entry->mode & MODE_FOLDER_FLOOR) == MODE_FOLDER_FLOOR);
    else
        CHECK(entry->type == NODE_FILE && entry->mode & MODE_FILE_FLOOR && entry->size >> 53 == 0);
    CHECK(entry->mtime.tv_nsec >= 0 && entry->mtime.tv_nsec < 1000000000);
}

void fuzz_one(struct cursor input)
{
    OWNED_TREE tree = {.bytes = fuzz_copy(input.at, input.left)};
    if (tree_parse(&tree, &problem) < 0) {
        CHECK(problem.kind == ERROR_DAMAGED && tree.count == 0);
        return;
    }
    OWNED_BUFFER again = {0};
    tree_start(&again);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_entry *entry = &tree.entries[i];
        check_entry(entry);
        CHECK(i == 0 || strcmp(entry[-1].name, entry->name) < 0);
        CHECK(tree_find(&tree, entry->name) == entry);
        tree_add(&again, entry);
    }
    CHECK(fuzz_same(&again, &tree.bytes));
}
