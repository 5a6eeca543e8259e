/* Bounds the memory of the tree nodes that requests read. A download keeps the node of each folder
 * that it is in for as long as its client reads, and one node can take hundreds of MiB.
 *
 * The requests of one caller share a single copy of each node, which counts against that caller's
 * RESOURCE_ANSWER_MEMORY until the last of them frees it. Nothing is kept after that. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "artifacts/tree/tree.h"
#include "broker/http/fair_share.h"

struct shared_trees {
    pthread_mutex_t mutex;
    LIST_HEAD(, shared_tree) nodes;
};

enum shared_trees_result {
    SHARED_TREE_LOADED = 1,
    SHARED_TREE_LOADING, /* Another request is reading the node, so try again soon. */
    SHARED_TREE_NO_ROOM, /* The account's share is too small for the node at present. */
};

/* Fills a zeroed tree from the copy that the account has, or else from `reader`, which is open on
 * the node. It never waits. Returns one of the results above, or -1. */
int shared_trees_load(struct shared_trees *all, struct account *account,
                      const struct digest *digest, struct object_reader *reader, struct tree *tree,
                      struct error *err);
