#include "artifacts/crypto/merkle.h"

struct digest merkle_leaf(const void *data, size_t size)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, "\x00", 1);
    hasher_add(&hasher, data, size);
    return hasher_finish(&hasher);
}

static struct digest join(const struct digest *left, const struct digest *right)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, "\x01", 1);
    hasher_add(&hasher, left, sizeof *left);
    hasher_add(&hasher, right, sizeof *right);
    return hasher_finish(&hasher);
}

size_t merkle_peaks_count(uint64_t size)
{
    return (size_t)__builtin_popcountll(size);
}

void merkle_peaks_add(struct merkle_peaks *peaks, const struct digest *leaf)
{
    size_t count = merkle_peaks_count(peaks->size);
    struct digest peak = *leaf;
    for (uint64_t carry = peaks->size++; carry & 1; carry >>= 1)
        peak = join(&peaks->hashes[--count], &peak);
    peaks->hashes[count] = peak;
}

struct digest merkle_peaks_root(const struct merkle_peaks *peaks)
{
    size_t count = merkle_peaks_count(peaks->size);
    struct digest root = count > 0 ? peaks->hashes[--count] : digest_of("", 0);
    while (count > 0)
        root = join(&peaks->hashes[--count], &root);
    return root;
}

void merkle_free(struct merkle_tree *tree)
{
    for (size_t level = 0; level < MERKLE_LEVELS; level++)
        buffer_free(&tree->levels[level]);
    tree->size = 0;
}

static const struct digest *subtree(const struct merkle_tree *tree, unsigned level, uint64_t number)
{
    return (const struct digest *)tree->levels[level].data + number;
}

int merkle_add(struct merkle_tree *tree, const struct digest *leaf, struct error *err)
{
    struct digest hash = *leaf;
    for (unsigned level = 0;; level++) {
        uint64_t number = tree->size >> level;
        buffer_append(&tree->levels[level], &hash, sizeof hash);
        if (buffer_check(&tree->levels[level], err) < 0)
            return -1;
        if (number % 2 == 0)
            break;
        hash = join(subtree(tree, level, number - 1), &hash);
    }
    tree->size++;
    return 0;
}

bool merkle_has(const struct merkle_tree *tree, uint64_t index, const struct digest *leaf)
{
    return index < tree->size && digest_equal(subtree(tree, 0, index), leaf);
}

/* `start` is a multiple of the largest power of two in `size`. */
static struct merkle_peaks peaks_from(const struct merkle_tree *tree, uint64_t start, uint64_t size)
{
    struct merkle_peaks peaks = {.size = size};
    size_t count = 0;
    for (unsigned level = MERKLE_LEVELS; level-- > 0;) {
        if (size >> level & 1) {
            peaks.hashes[count++] = *subtree(tree, level, start >> level);
            start += UINT64_C(1) << level;
        }
    }
    return peaks;
}

struct merkle_peaks merkle_peaks_at(const struct merkle_tree *tree, uint64_t size)
{
    return peaks_from(tree, 0, size);
}

struct digest merkle_root(const struct merkle_tree *tree, uint64_t size)
{
    struct merkle_peaks peaks = merkle_peaks_at(tree, size);
    return merkle_peaks_root(&peaks);
}

/* Gives the first leaf of the sibling of the subtree that holds leaf `index` at this level. The
 * result may be past the end of the tree. */
static uint64_t sibling_start(uint64_t index, unsigned level)
{
    return (index >> level ^ 1) << level;
}

static bool is_below_root(unsigned level, uint64_t size)
{
    return level < MERKLE_LEVELS && (size - 1) >> level > 0;
}

static void add_path(const struct merkle_tree *tree, uint64_t index, unsigned level,
                     struct merkle_proof *proof)
{
    for (; is_below_root(level, tree->size); level++) {
        uint64_t start = sibling_start(index, level);
        uint64_t full = UINT64_C(1) << level;
        if (start >= tree->size)
            continue;
        struct merkle_peaks sibling =
            peaks_from(tree, start, tree->size - start < full ? tree->size - start : full);
        proof->hashes[proof->count++] = merkle_peaks_root(&sibling);
    }
}

struct merkle_proof merkle_prove_inclusion(const struct merkle_tree *tree, uint64_t index)
{
    struct merkle_proof proof = {0};
    add_path(tree, index, 0, &proof);
    return proof;
}

/* The proof is the old tree's last peak, unless that peak is the old root, followed by the path
 * from that peak to the new root. */
struct merkle_proof merkle_prove_consistency(const struct merkle_tree *tree, uint64_t old_size)
{
    struct merkle_proof proof = {0};
    if (old_size == 0 || old_size >= tree->size)
        return proof;
    unsigned level = (unsigned)__builtin_ctzll(old_size);
    if (merkle_peaks_count(old_size) > 1)
        proof.hashes[proof.count++] = *subtree(tree, level, (old_size - 1) >> level);
    add_path(tree, old_size - 1, level, &proof);
    return proof;
}

/* The hashes that are computed while following a proof from a subtree to the root. */
struct proof_walk {
    struct digest whole;
    struct digest left; /* the root of the leaves up to some point */
    bool has_left;
    size_t used; /* hashes of the proof */
};

static bool leads_to_root(const struct merkle_head *head, uint64_t index, unsigned level,
                          const struct merkle_proof *proof, struct proof_walk *walk)
{
    for (; is_below_root(level, head->size); level++) {
        uint64_t start = sibling_start(index, level);
        if (start >= head->size)
            continue;
        if (walk->used == proof->count)
            return false;
        const struct digest *sibling = &proof->hashes[walk->used++];
        if (start > index) {
            walk->whole = join(&walk->whole, sibling);
            continue;
        }
        walk->whole = join(sibling, &walk->whole);
        walk->left = walk->has_left ? join(sibling, &walk->left) : *sibling;
        walk->has_left = true;
    }
    return walk->used == proof->count && digest_equal(&walk->whole, &head->root);
}

bool merkle_check_inclusion(const struct merkle_head *head, uint64_t index,
                            const struct digest *leaf, const struct merkle_proof *proof,
                            struct digest *before)
{
    struct proof_walk walk = {.whole = *leaf, .left = digest_of("", 0)};
    bool holds = index < head->size && leads_to_root(head, index, 0, proof, &walk);
    *before = walk.left;
    return holds;
}

bool merkle_check_consistency(const struct merkle_head *old, const struct merkle_head *head,
                              const struct merkle_proof *proof)
{
    if (old->size == 0 || old->size > head->size)
        return false;
    if (old->size == head->size)
        return proof->count == 0 && digest_equal(&old->root, &head->root);
    if (proof->count == 0)
        return false;
    bool peak_given = merkle_peaks_count(old->size) > 1;
    struct digest peak = peak_given ? proof->hashes[0] : old->root;
    struct proof_walk walk = {.whole = peak, .left = peak, .has_left = true, .used = peak_given};
    return leads_to_root(head, old->size - 1, (unsigned)__builtin_ctzll(old->size), proof, &walk) &&
           digest_equal(&walk.left, &old->root);
}
