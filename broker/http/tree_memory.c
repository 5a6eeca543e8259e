#include "broker/http/tree_memory.h"

#include "base/mutex.h"

enum {
    /* A parsed node usually takes less than this many times its stored size. */
    USUAL_GROWTH = 3,
};

struct shared_tree {
    struct tree_owner owner; /* This must be first, because its address is cast to the node's. */
    LIST_ENTRY(shared_tree) link;
    struct tree_memory *all;
    struct digest digest;
    struct claim memory;
    struct tree tree;

    /* The mutex guards the remaining fields. */
    unsigned users;
    bool loaded;
};

static void release_node(struct tree_owner *owner)
{
    struct shared_tree *node = (struct shared_tree *)owner;
    MUTEX_GUARD(&node->all->mutex);
    if (--node->users > 0)
        return;
    LIST_REMOVE(node, link);
    tree_free(&node->tree);
    claim_release(&node->memory);
    free(node);
}

static int share(struct shared_tree *node, struct tree *tree)
{
    *tree = node->tree;
    tree->owner = &node->owner;
    return SHARED_TREE_LOADED;
}

/* Returns a tree_memory_result or -1, or else 0 with a new node in `added` for the caller to
 * load. */
static int find_or_add(struct tree_memory *all, struct claim wanted, const struct digest *digest,
                       struct tree *tree, struct shared_tree **added, struct error *err)
{
    MUTEX_GUARD(&all->mutex);
    struct shared_tree *node;
    LIST_FOREACH(node, &all->nodes, link)
    {
        if (node->memory.account != wanted.account || !digest_equal(&node->digest, digest))
            continue;
        if (!node->loaded)
            return SHARED_TREE_LOADING;
        node->users++;
        return share(node, tree);
    }
    struct claim memory;
    if (!claim_try(&memory, wanted))
        return SHARED_TREE_NO_ROOM;
    if (!(node = *added = malloc(sizeof *node))) {
        claim_release(&memory);
        return error_memory(err);
    }
    *node = (struct shared_tree){.owner.release_node = release_node,
                                 .all = all,
                                 .digest = *digest,
                                 .memory = memory,
                                 .users = 1};
    LIST_INSERT_HEAD(&all->nodes, node, link);
    return 0;
}

int tree_memory_load(struct tree_memory *all, struct account *account, const struct digest *digest,
                     struct object_reader *reader, struct tree *tree, struct error *err)
{
    struct claim estimate = {.account = account,
                             .resource = RESOURCE_ANSWER_MEMORY,
                             .amount = USUAL_GROWTH * object_left(reader)};
    struct shared_tree *node = NULL;
    int result = find_or_add(all, estimate, digest, tree, &node, err);
    if (result != 0)
        return result;
    if (tree_read(reader, &node->tree, err) < 0) {
        release_node(&node->owner);
        return -1;
    }
    claim_resize(&node->memory,
                 node->tree.bytes.size + node->tree.count * sizeof *node->tree.entries);
    MUTEX_GUARD(&all->mutex);
    node->loaded = true;
    return share(node, tree);
}
