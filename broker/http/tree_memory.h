/* Bounds the memory that HTTP requests use for tree nodes. A node is the stored listing of one
 * folder, and can take hundreds of MiB. A download keeps in memory the node of the folder that it
 * is sending and the nodes of the folders above it, for as long as its client takes to read.
 *
 * The requests of one caller therefore share a single copy of each node. The copy counts against
 * that caller's share of memory for replies (RESOURCE_ANSWER_MEMORY in caller_quotas.h), and is
 * freed when the last of those requests has finished with it. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "artifacts/tree/tree.h"
#include "broker/http/caller_quotas.h"

struct tree_memory {
    pthread_mutex_t mutex;
    LIST_HEAD(, shared_tree) nodes;
};

enum tree_memory_result {
    SHARED_TREE_LOADED = 1,
    SHARED_TREE_LOADING, /* Another request is reading the node, so try again soon. */
    SHARED_TREE_NO_ROOM, /* The account's share is too small for the node at present. */
};

/* Fills a zeroed tree from the copy that the account has, or else from `reader`, which is open on
 * the node. It never waits. Returns one of the results above, or -1. */
int tree_memory_load(struct tree_memory *all, struct account *account, const struct digest *digest,
                     struct object_reader *reader, struct tree *tree, struct error *err);
