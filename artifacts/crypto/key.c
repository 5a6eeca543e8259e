#include "artifacts/crypto/key.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <sodium.h>
#include <string.h>

#include "artifacts/crypto/digest.h"
#include "base/text.h"

enum {
    KEY_SIZE = 32,
    MAX_KEY_FILE = 64 * 1024,
};

struct signing_key {
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
    struct public_key public;
};

/* RFC 8410 leaves an Ed25519 key one DER encoding: a fixed prefix, then its 32 bytes. */
struct key_form {
    const char *label;
    const char *prefix;
    size_t prefix_size;
};

static const struct key_form private_form = {
    .label = "PRIVATE KEY",
    .prefix = "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20",
    .prefix_size = 16};
static const struct key_form public_form = {.label = "PUBLIC KEY",
                                            .prefix =
                                                "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00",
                                            .prefix_size = 12};

static void wipe(struct buffer *buffer)
{
    if (buffer->data)
        sodium_memzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

static void encode(const struct key_form *form, const uint8_t key[KEY_SIZE], struct buffer *to)
{
    uint8_t der[16 + KEY_SIZE];
    char line[sodium_base64_ENCODED_LEN(sizeof der, sodium_base64_VARIANT_ORIGINAL)];
    memcpy(der, form->prefix, form->prefix_size);
    memcpy(der + form->prefix_size, key, KEY_SIZE);
    sodium_bin2base64(line, sizeof line, der, form->prefix_size + KEY_SIZE,
                      sodium_base64_VARIANT_ORIGINAL);
    buffer_printf(to, "-----BEGIN %s-----\n%s\n-----END %s-----\n", form->label, line, form->label);
    sodium_memzero(der, sizeof der);
    sodium_memzero(line, sizeof line);
}

/* Returns 1 with the next key, 0 at the end of the text, or -1 for anything else in PEM form. */
static int decode(BIO *source, const struct key_form *form, struct buffer *keys)
{
    char *label = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long size = 0;
    /* OpenSSL's errors are touched only after a failure, as their first use takes a millisecond. */
    if (!PEM_read_bio(source, &label, &header, &der, &size)) {
        bool ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
        ERR_clear_error();
        return ended ? 0 : -1;
    }
    bool valid = strcmp(label, form->label) == 0 && (size_t)size == form->prefix_size + KEY_SIZE &&
                 memcmp(der, form->prefix, form->prefix_size) == 0;
    if (valid)
        buffer_append(keys, der + form->prefix_size, KEY_SIZE);
    OPENSSL_free(label);
    OPENSSL_free(header);
    OPENSSL_clear_free(der, (size_t)size);
    return valid ? 1 : -1;
}

/* Appends the 32 bytes of each key in the file. */
static int read_keys(int dir, const char *name, const struct key_form *form, struct buffer *keys,
                     struct error *err)
{
    OWNED(wipe) struct buffer text = {0};
    if (io_read_file(dir, name, MAX_KEY_FILE, &text, err) < 0)
        return -1;
    if (text_require_utf8(&text, err) < 0)
        return error_wrap(err, "%s is not an Ed25519 %s in PEM form", name, form->label);
    if (text_trim_lines(&text, err) < 0)
        return -1;
    if (form == &public_form && strstr(buffer_text(&text), "PRIVATE KEY-----"))
        return error_set(err, ERROR_INVALID,
                         "%s is not an Ed25519 PUBLIC KEY, but a secret one: send it to nobody",
                         name);

    size_t before = keys->size;
    BIO *source = BIO_new_mem_buf(buffer_text(&text), (int)text.size);
    errno = source ? 0 : ENOMEM; /* OpenSSL's own record of a failure takes memory too */
    int more = source ? decode(source, form, keys) : -1;
    while (more > 0 && BIO_pending(source) > 0)
        more = decode(source, form, keys);
    bool out_of_memory = more <= 0 && errno == ENOMEM;
    BIO_free(source);
    if (out_of_memory || keys->failed)
        return error_memory(err);
    if (more < 0 || keys->size == before)
        return error_set(err, ERROR_INVALID, "%s is not an Ed25519 %s in PEM form", name,
                         form->label);
    return 0;
}

static int key_from_seed(const void *seed, struct signing_key **key, struct error *err)
{
    /* libsodium keeps this memory out of swap and core dumps, and wipes it when it is freed. */
    *key = sodium_malloc(sizeof **key);
    if (!*key)
        return error_memory(err);
    crypto_sign_seed_keypair((*key)->public.bytes, (*key)->secret, seed);
    return 0;
}

int key_generate(struct signing_key **key, struct error *err)
{
    uint8_t seed[KEY_SIZE];
    randombytes_buf(seed, sizeof seed);
    int result = key_from_seed(seed, key, err);
    sodium_memzero(seed, sizeof seed);
    return result;
}

int key_save(const struct signing_key *key, int dir, const char *name, struct error *err)
{
    uint8_t seed[KEY_SIZE];
    OWNED(wipe) struct buffer pem = {0};
    crypto_sign_ed25519_sk_to_seed(seed, key->secret);
    encode(&private_form, seed, &pem);
    sodium_memzero(seed, sizeof seed);
    return io_save_file(dir, name, &pem, err);
}

int key_load(int dir, const char *name, struct signing_key **key, struct error *err)
{
    OWNED(wipe) struct buffer seed = {0};
    if (read_keys(dir, name, &private_form, &seed, err) < 0)
        return -1;
    return key_from_seed(seed.data, key, err);
}

void key_free(struct signing_key *key)
{
    sodium_free(key);
}

const struct public_key *key_public(const struct signing_key *key)
{
    return &key->public;
}

/* The whole message is signed in one call, because libsodium's multi-part API is a different
 * scheme, Ed25519ph. */
struct signature key_sign(const struct signing_key *key, const struct buffer *message)
{
    struct signature signature;
    crypto_sign_detached(signature.bytes, NULL, (const uint8_t *)message->data, message->size,
                         key->secret);
    return signature;
}

int public_keys_load(int dir, const char *path, struct buffer *keys, struct error *err)
{
    if (sodium_init() < 0)
        return error_memory(err);
    if (read_keys(dir, path, &public_form, keys, err) < 0)
        return error_advise(err, "'outseal key show' prints the key");
    return 0;
}

void public_key_pem(const struct public_key *key, struct buffer *to)
{
    encode(&public_form, key->bytes, to);
}

struct key_id public_key_id(const struct public_key *key)
{
    static const char ssh_prefix[] = "\0\0\0\x0bssh-ed25519\0\0\0\x20";
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, ssh_prefix, sizeof ssh_prefix - 1);
    hasher_add(&hasher, key->bytes, sizeof key->bytes);
    struct digest digest = hasher_finish(&hasher);

    struct key_id id = {KEY_ID_PREFIX};
    size_t used = strlen(id.text);
    sodium_bin2base64(id.text + used, sizeof id.text - used, digest.bytes, sizeof digest.bytes,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return id;
}

bool public_key_is(const struct public_key *key, const struct key_id *id)
{
    return strcmp(public_key_id(key).text, id->text) == 0;
}

bool public_key_equal(const struct public_key *a, const struct public_key *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool public_key_verifies(const struct public_key *key, const struct buffer *message,
                         const struct signature *signature)
{
    return crypto_sign_verify_detached(signature->bytes, (const uint8_t *)message->data,
                                       message->size, key->bytes) == 0;
}

struct keyring keyring_of(const struct buffer *keys)
{
    return (struct keyring){.keys = (const struct public_key *)buffer_text(keys),
                            .count = keys->size / sizeof(struct public_key)};
}

void keyring_add(struct buffer *keys, const struct public_key *key)
{
    struct keyring ring = keyring_of(keys);
    if (!keyring_has(&ring, key))
        buffer_append(keys, key, sizeof *key);
}

bool keyring_has(const struct keyring *ring, const struct public_key *key)
{
    for (size_t i = 0; i < ring->count; i++)
        if (public_key_equal(&ring->keys[i], key))
            return true;
    return false;
}

const struct public_key *keyring_find(const struct keyring *ring, const struct key_id *id)
{
    for (size_t i = 0; i < ring->count; i++)
        if (public_key_is(&ring->keys[i], id))
            return &ring->keys[i];
    return NULL;
}

int keyring_refuse(const struct key_id *signer, struct error *err)
{
    return error_set_code(err, ERROR_DAMAGED, ENOKEY,
                          "it names the signer %s, which is not a trusted key", signer->text);
}

int keyring_refuse_distrusted(const struct key_id *signer, struct error *err)
{
    return error_set_code(err, ERROR_DAMAGED, EKEYREJECTED,
                          "it is signed by %s, which this store distrusts", signer->text);
}

bool keyring_is_revoked_error(const struct error *err)
{
    return err->code == EKEYREJECTED || err->code == EKEYEXPIRED;
}

void keyring_advise(struct error *err, const char *cure)
{
    if (err->code != ENOKEY)
        return;
    error_record_advice(err, "%s", cure);
    err->code = 0;
}
