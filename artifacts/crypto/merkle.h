/* The Merkle tree of RFC 6962, and its proofs. A tree of n leaves is a row of perfect subtrees, its
 * peaks: one for each bit of n, the largest first. Nothing here recurses, or knows of a store. */
#pragma once

#include "artifacts/crypto/digest.h"

enum {
    MERKLE_LEVELS = 64,
};

struct digest merkle_leaf(const void *data, size_t size);

/* All that it takes to add a leaf and know the root. Zeroed is the empty tree. */
struct merkle_peaks {
    uint64_t size;
    struct digest hashes[MERKLE_LEVELS];
};

size_t merkle_peaks_count(uint64_t size);
void merkle_peaks_add(struct merkle_peaks *peaks, const struct digest *leaf);
struct digest merkle_peaks_root(const struct merkle_peaks *peaks);

/* Every perfect subtree, at 64 bytes a leaf. Zeroed is the empty tree. */
struct merkle_tree {
    uint64_t size;
    struct buffer levels[MERKLE_LEVELS];
};

#define OWNED_MERKLE OWNED(merkle_free) struct merkle_tree

void merkle_free(struct merkle_tree *tree);
int merkle_add(struct merkle_tree *tree, const struct digest *leaf, struct error *err);
bool merkle_has(const struct merkle_tree *tree, uint64_t index, const struct digest *leaf);
/* Both are of the tree as it was with `size` leaves, which is at most as many as it has. */
struct merkle_peaks merkle_peaks_at(const struct merkle_tree *tree, uint64_t size);
struct digest merkle_root(const struct merkle_tree *tree, uint64_t size);

struct merkle_proof {
    struct digest hashes[MERKLE_LEVELS + 1];
    size_t count;
};

/* A tree as a checkpoint names it. */
struct merkle_head {
    uint64_t size;
    struct digest root;
};

struct merkle_proof merkle_prove_inclusion(const struct merkle_tree *tree, uint64_t index);
struct merkle_proof merkle_prove_consistency(const struct merkle_tree *tree, uint64_t old_size);

/* The hashes on the left of a leaf's path are the peaks of the tree before it, so the same proof
 * gives that tree's root: `before`. */
bool merkle_check_inclusion(const struct merkle_head *head, uint64_t index,
                            const struct digest *leaf, const struct merkle_proof *proof,
                            struct digest *before);
/* No proof starts from the empty tree, so an `old` of size 0 fails. */
bool merkle_check_consistency(const struct merkle_head *old, const struct merkle_head *head,
                              const struct merkle_proof *proof);
