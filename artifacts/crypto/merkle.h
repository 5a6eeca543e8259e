/* Builds the Merkle tree of RFC 6962, and makes and checks its inclusion and consistency proofs.
 * The store's log uses them to show that a record is in the log, and that the log has only grown.
 *
 * A tree of n leaves is a row of perfect subtrees, one for each bit that is set in n, with the
 * largest first. The roots of those subtrees are called the peaks. */
#pragma once

#include "artifacts/crypto/digest.h"

enum {
    MERKLE_LEVELS = 64,
};

struct digest merkle_leaf(const void *data, size_t size);

/* The peaks are enough to add a leaf and to compute the root. A zeroed struct is the empty tree. */
struct merkle_peaks {
    uint64_t size;
    struct digest hashes[MERKLE_LEVELS];
};

size_t merkle_peaks_count(uint64_t size);
void merkle_peaks_add(struct merkle_peaks *peaks, const struct digest *leaf);
struct digest merkle_peaks_root(const struct merkle_peaks *peaks);

/* Keeps the root of every perfect subtree, which proofs need, at 64 bytes for each leaf. A zeroed
 * struct is the empty tree. */
struct merkle_tree {
    uint64_t size;
    struct buffer levels[MERKLE_LEVELS];
};

#define OWNED_MERKLE OWNED(merkle_free) struct merkle_tree

void merkle_free(struct merkle_tree *tree);
int merkle_add(struct merkle_tree *tree, const struct digest *leaf, struct error *err);
bool merkle_has(const struct merkle_tree *tree, uint64_t index, const struct digest *leaf);
/* The next two functions describe the tree as it was when it had `size` leaves. `size` must not
 * exceed the tree's present size. */
struct merkle_peaks merkle_peaks_at(const struct merkle_tree *tree, uint64_t size);
struct digest merkle_root(const struct merkle_tree *tree, uint64_t size);

struct merkle_proof {
    struct digest hashes[MERKLE_LEVELS + 1];
    size_t count;
};

/* A checkpoint identifies a tree by its size and root. */
struct merkle_head {
    uint64_t size;
    struct digest root;
};

struct merkle_proof merkle_prove_inclusion(const struct merkle_tree *tree, uint64_t index);
struct merkle_proof merkle_prove_consistency(const struct merkle_tree *tree, uint64_t old_size);

/* Also sets `before` to the root of the tree of all earlier leaves. The same proof gives that root,
 * because the hashes on the left of a leaf's path are the earlier tree's peaks. */
bool merkle_check_inclusion(const struct merkle_head *head, uint64_t index,
                            const struct digest *leaf, const struct merkle_proof *proof,
                            struct digest *before);
/* No proof starts from the empty tree, so an `old` of size 0 fails. */
bool merkle_check_consistency(const struct merkle_head *old, const struct merkle_head *head,
                              const struct merkle_proof *proof);
