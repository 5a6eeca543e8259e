/* Fuzzes signed notes, checkpoints, proofs and PEM keys. The input's first byte chooses among them.
 * A text is signed here, so that the fuzzer reaches the code behind the signature check. */
#include <fcntl.h>

#include "artifacts/crypto/signed_note.h"
#include "artifacts/receipt/checkpoint.h"
#include "tests/fuzz/fuzz.h"

enum form {
    AS_TEXT,
    AS_NOTE,
    AS_SAVED_NOTE,
    AS_PROOF,
    AS_KEYS,
    FORMS,
};

enum {
    LEAVES = 11,
    PROVED = 5,
};

static struct merkle_tree tree;
static struct checkpoint genuine = {.origin = "0123456789abcdef0123456789abcdef"};
static struct buffer genuine_note;

static struct digest leaf_at(uint64_t index)
{
    return merkle_leaf(&index, sizeof index);
}

static void seed_as(enum form form, const char *start, const char *data, size_t size)
{
    OWNED_BUFFER seed = {0};
    buffer_printf(&seed, "%c%s", form, start);
    buffer_append(&seed, data, size);
    fuzz_seed(seed.data, seed.size);
}

static void seed_proof(const char *heading, struct merkle_proof proof)
{
    OWNED_BUFFER text = {0};
    CHECK_OK(checkpoint_write_proof(heading, PROVED, &proof, &genuine_note, &text, &problem));
    seed_as(AS_PROOF, "", text.data, text.size);
}

void fuzz_prepare(void)
{
    for (uint64_t i = 0; i < LEAVES; i++) {
        struct digest leaf = leaf_at(i);
        CHECK_OK(merkle_add(&tree, &leaf, &problem));
    }
    genuine.head = (struct merkle_head){.size = LEAVES, .root = merkle_root(&tree, LEAVES)};
    CHECK_OK(checkpoint_sign(&genuine, fuzz_key(0), &genuine_note, &problem));
    const char *note = genuine_note.data;
    seed_as(AS_TEXT, "", note, (size_t)(strstr(note, "\n\n") + 1 - note));
    seed_as(AS_NOTE, note, "\xe2\x80\x94 witness AAAA\n", 17);
    seed_as(AS_SAVED_NOTE, "\xef\xbb\xbf \r\n", note, genuine_note.size);
    seed_proof(PROOF_OF_INCLUSION, merkle_prove_inclusion(&tree, PROVED));
    seed_proof(PROOF_OF_CONSISTENCY, merkle_prove_consistency(&tree, PROVED));
    seed_proof(PROOF_OF_CONSISTENCY, (struct merkle_proof){.count = MERKLE_LEVELS + 1});

    OWNED_BUFFER pem = {0};
    OWNED_BUFFER wide = {0};
    public_key_pem(key_public(fuzz_key(0)), &pem);
    seed_as(AS_KEYS, pem.data, pem.data, pem.size);
    for (size_t i = 0; i < pem.size; i++)
        buffer_append_number(&wide, (uint8_t)pem.data[i], 2);
    seed_as(AS_KEYS, "\xfe\xff", wide.data, wide.size);
}

static void try_text(const struct buffer *text)
{
    OWNED_BUFFER note = fuzz_copy(text->data, text->size);
    OWNED_BUFFER again = {0};
    struct checkpoint read = {0};
    struct keyring trusted = fuzz_keyring(2);
    CHECK_OK(signed_note_sign(&note, fuzz_key(1), &problem));
    if (checkpoint_open(&note, &trusted, &read, &problem) < 0)
        return;
    CHECK(public_key_is(key_public(fuzz_key(1)), &read.signer));
    CHECK_OK(checkpoint_sign(&read, fuzz_key(1), &again, &problem));
    /* The format lets more lines follow. */
    CHECK(strncmp(text->data, again.data, (size_t)(strstr(again.data, "\n\n") + 1 - again.data)) ==
          0);
}

/* Key 0 has signed one text, so nothing else may pass. */
static void try_note(const struct buffer *note, bool saved)
{
    struct checkpoint read = {0};
    struct keyring trusted = fuzz_keyring(1);
    if (saved ? checkpoint_load(fuzz_file(note->data, note->size), &trusted, &read, &problem)
              : checkpoint_open(note, &trusted, &read, &problem))
        return;
    CHECK_TEXT(read.origin, genuine.origin);
    CHECK(read.head.size == LEAVES && digest_equal(&read.head.root, &genuine.head.root));
}

static bool is_proof(const struct merkle_proof *proof, struct merkle_proof right)
{
    return proof->count == right.count &&
           memcmp(proof->hashes, right.hashes, right.count * sizeof *right.hashes) == 0;
}

/* Exactly one proof is valid for each place in the log. */
static void try_proof(const struct buffer *text)
{
    struct merkle_proof proof;
    struct digest before;
    uint64_t number = strtoull(strchr(text->data, ' ') ?: "", NULL, 10);
    if (checkpoint_read_proof(PROOF_OF_INCLUSION, number, text, &genuine_note, &proof, &problem) ==
        0) {
        struct digest leaf = leaf_at(number);
        CHECK(merkle_check_inclusion(&genuine.head, number, &leaf, &proof, &before) ==
              (number < LEAVES && is_proof(&proof, merkle_prove_inclusion(&tree, number))));
    }
    if (checkpoint_read_proof(PROOF_OF_CONSISTENCY, number, text, &genuine_note, &proof,
                              &problem) == 0) {
        struct merkle_head old = {.size = number,
                                  .root = merkle_root(&tree, number < LEAVES ? number : LEAVES)};
        CHECK(merkle_check_consistency(&old, &genuine.head, &proof) ==
              (number > 0 && number <= LEAVES &&
               is_proof(&proof, merkle_prove_consistency(&tree, number))));
    }
}

static void try_keys(const struct buffer *text)
{
    OWNED_BUFFER keys = {0};
    OWNED_BUFFER pem = {0};
    OWNED_BUFFER again = {0};
    if (public_keys_load(AT_FDCWD, fuzz_file(text->data, text->size), &keys, &problem) < 0)
        return;
    CHECK(keys.size > 0 && keys.size % sizeof(struct public_key) == 0);
    BUFFER_EACH (const struct public_key, key, &keys)
        public_key_pem(key, &pem);
    CHECK_OK(public_keys_load(AT_FDCWD, fuzz_file(pem.data, pem.size), &again, &problem));
    CHECK(fuzz_same(&keys, &again));
}

void fuzz_one(struct cursor input)
{
    enum form form = cursor_number(&input, 1) % FORMS;
    OWNED_BUFFER text = fuzz_copy(input.at, input.left);
    if (form == AS_TEXT)
        try_text(&text);
    else if (form == AS_PROOF)
        try_proof(&text);
    else if (form == AS_KEYS)
        try_keys(&text);
    else
        try_note(&text, form == AS_SAVED_NOTE);
}
