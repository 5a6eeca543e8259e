#include "tests/unit/fixture.h"

#include <glob.h>
#include <stdio.h>

#include "artifacts/crypto/merkle.h"
#include "artifacts/receipt/json_values.h"

enum {
    LEAVES = 70, /* past 64, so that every shape of up to seven levels is met */
};

static struct digest leaf_at(uint64_t index)
{
    return merkle_leaf(&index, sizeof index);
}

/* This follows the definition in RFC 6962 literally. */
static struct digest defined_root(uint64_t start, uint64_t size)
{
    if (size <= 1)
        return size == 0 ? digest_of("", 0) : leaf_at(start);
    uint64_t left = 1;
    while (left * 2 < size)
        left *= 2;
    struct {
        uint8_t mark;
        struct digest halves[2];
    } node = {1, {defined_root(start, left), defined_root(start + left, size - left)}};
    return digest_of(&node, sizeof node);
}

static struct merkle_head defined_head(uint64_t size)
{
    return (struct merkle_head){size, defined_root(0, size)};
}

static void grow(struct merkle_tree *tree)
{
    struct digest leaf = leaf_at(tree->size);
    assert_ok(merkle_add(tree, &leaf, &problem));
}

static void roots_are_as_defined(void **state)
{
    OWNED_MERKLE tree = {0};
    struct merkle_peaks peaks = {0};
    while (tree.size < LEAVES)
        grow(&tree);
    for (uint64_t size = 0; size <= LEAVES; size++) {
        struct digest roots[] = {defined_root(0, size), merkle_root(&tree, size),
                                 merkle_peaks_root(&peaks)};
        assert_true(digest_equal(&roots[0], &roots[1]) && digest_equal(&roots[0], &roots[2]));
        struct digest leaf = leaf_at(size);
        merkle_peaks_add(&peaks, &leaf);
    }
}

/* Gives the nth way to spoil a proof: each hash changed, then one more, then one fewer. */
static bool spoil(const struct merkle_proof *proof, size_t nth, struct merkle_proof *spoilt)
{
    *spoilt = *proof;
    if (nth < proof->count)
        spoilt->hashes[nth].bytes[0] ^= 1;
    else
        spoilt->count = nth == proof->count ? proof->count + 1 : proof->count - 1;
    return nth < proof->count + 1 + (proof->count > 0);
}

static void every_inclusion_proof_holds_and_gives_the_root_before(void **state)
{
    OWNED_MERKLE tree = {0};
    while (tree.size < LEAVES) {
        grow(&tree);
        struct merkle_head head = defined_head(tree.size);
        for (uint64_t index = 0; index < tree.size; index++) {
            struct merkle_proof proof = merkle_prove_inclusion(&tree, index);
            struct merkle_proof spoilt;
            struct digest leaf = leaf_at(index);
            struct digest expected = defined_root(0, index);
            struct digest before;
            assert_true(merkle_check_inclusion(&head, index, &leaf, &proof, &before));
            assert_true(digest_equal(&before, &expected));
            assert_false(merkle_check_inclusion(&head, index + 1, &leaf, &proof, &before));
            for (size_t nth = 0; spoil(&proof, nth, &spoilt); nth++)
                assert_false(merkle_check_inclusion(&head, index, &leaf, &spoilt, &before));
        }
    }
}

static void every_consistency_proof_holds(void **state)
{
    OWNED_MERKLE tree = {0};
    while (tree.size < LEAVES) {
        grow(&tree);
        struct merkle_head head = defined_head(tree.size);
        for (uint64_t size = 1; size <= tree.size; size++) {
            struct merkle_proof proof = merkle_prove_consistency(&tree, size);
            struct merkle_proof spoilt;
            struct merkle_head old = defined_head(size);
            struct merkle_head other = {size, defined_root(1, size)};
            assert_true(merkle_check_consistency(&old, &head, &proof));
            assert_false(merkle_check_consistency(&other, &head, &proof));
            for (size_t nth = 0; spoil(&proof, nth, &spoilt); nth++)
                assert_false(merkle_check_consistency(&old, &head, &spoilt));
        }
    }
}

static bool read_hash(const json_t *value, struct digest *hash)
{
    return json_is_string(value) &&
           base64_decode_exactly(json_string_value(value), hash, sizeof *hash);
}

/* Numbers are read as reals, since one is 2^64 - 1. */
static uint64_t read_number(const json_t *vector, const char *key)
{
    assert_true(json_is_number(json_object_get(vector, key)));
    double number = json_number_value(json_object_get(vector, key));
    return number >= 0x1p64 ? UINT64_MAX : (uint64_t)number;
}

static bool read_head(const json_t *vector, const char *size, const char *root,
                      struct merkle_head *head)
{
    head->size = read_number(vector, size);
    return read_hash(json_object_get(vector, root), &head->root);
}

static bool vector_holds(const json_t *vector)
{
    const json_t *hashes = json_object_get(vector, "proof");
    struct merkle_proof proof = {.count = json_array_size(hashes)};
    struct merkle_head old;
    struct merkle_head head;
    struct digest leaf;
    struct digest before;
    assert_true(proof.count <= COUNT_OF(proof.hashes));
    for (size_t i = 0; i < proof.count; i++)
        if (!read_hash(json_array_get(hashes, i), &proof.hashes[i]))
            return false;
    if (json_object_get(vector, "leafIdx"))
        return read_head(vector, "treeSize", "root", &head) &&
               read_hash(json_object_get(vector, "leafHash"), &leaf) &&
               merkle_check_inclusion(&head, read_number(vector, "leafIdx"), &leaf, &proof,
                                      &before);
    return read_head(vector, "size1", "root1", &old) &&
           read_head(vector, "size2", "root2", &head) &&
           merkle_check_consistency(&old, &head, &proof);
}

/* Runs the test vectors of github.com/transparency-dev/merkle, if the build was given a copy. */
static void public_vectors_get_their_verdicts(void **state)
{
    glob_t found = {0};
    if (glob(MERKLE_VECTORS "/testdata/*/{,*/,*/*/}*.json", GLOB_BRACE, NULL, &found) != 0)
        skip();
    size_t verdicts[2] = {0};
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (strstr(path, "/sizes-are-equal-one-and-proof-is-empty.json"))
            continue; /* it expects a root of 12 bytes to pass */
        json_auto_t *vector = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);
        assert_non_null(vector);
        bool holds = vector_holds(vector);
        if (holds != json_is_false(json_object_get(vector, "wantErr")))
            fail_msg("%s", path);
        verdicts[holds]++;
    }
    globfree(&found);
    print_message("%zu proofs held and %zu failed, as they should\n", verdicts[1], verdicts[0]);
    assert_true(verdicts[0] > 0 && verdicts[1] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(roots_are_as_defined),
        cmocka_unit_test(every_inclusion_proof_holds_and_gives_the_root_before),
        cmocka_unit_test(every_consistency_proof_holds),
        cmocka_unit_test(public_vectors_get_their_verdicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
