#include "artifacts/key.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "artifacts/digest.h"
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
    "PRIVATE KEY", "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16};
static const struct key_form public_form = {"PUBLIC KEY",
                                            "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12};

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

/* A key pasted from a mail or a YAML file comes indented, or with other line ends. */
static void tidy_lines(struct buffer *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++) {
        char byte = text->data[i];
        bool line_start = kept == 0 || text->data[kept - 1] == '\n';
        if (!line_start || !strchr(" \t\r\n", byte))
            text->data[kept++] = (char)(byte == '\r' ? '\n' : byte);
    }
    buffer_truncate(text, kept);
}

static int read_key(int dir, const char *name, const struct key_form *form, uint8_t key[KEY_SIZE],
                    struct error *err)
{
    OWNED(wipe) struct buffer text = {0};
    if (io_read_file(dir, name, MAX_KEY_FILE, &text, err) < 0)
        return -1;
    if (text_decode_saved(&text, err) < 0)
        return error_wrap(err, "%s", name);
    tidy_lines(&text);

    BIO *source = BIO_new_mem_buf(buffer_text(&text), (int)text.size);
    char *label = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long size = 0;
    bool valid = source && PEM_read_bio(source, &label, &header, &der, &size) &&
                 strcmp(label, form->label) == 0 && (size_t)size == form->prefix_size + KEY_SIZE &&
                 memcmp(der, form->prefix, form->prefix_size) == 0;
    if (valid)
        memcpy(key, der + form->prefix_size, KEY_SIZE);
    OPENSSL_free(label);
    OPENSSL_free(header);
    OPENSSL_clear_free(der, (size_t)size);
    BIO_free(source);
    if (!valid)
        return error_set(err, ERROR_INVALID, "%s is not an Ed25519 %s in PEM form", name,
                         form->label);
    return 0;
}

int key_create(int dir, const char *name, struct error *err)
{
    uint8_t seed[KEY_SIZE];
    OWNED(wipe) struct buffer pem = {0};
    randombytes_buf(seed, sizeof seed);
    encode(&private_form, seed, &pem);
    sodium_memzero(seed, sizeof seed);
    if (buffer_check(&pem, err) < 0)
        return -1;

    char draft[64];
    snprintf(draft, sizeof draft, "%s.new", name);
    unlinkat(dir, draft, 0);
    OWNED_FD file = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || io_write(file, pem.data, pem.size) < 0 || fsync(file) < 0 ||
        renameat(dir, draft, dir, name) < 0 || fsync(dir) < 0)
        return error_errno(err, errno, "cannot write %s", name);
    return 0;
}

int key_load(int dir, const char *name, struct signing_key **key, struct error *err)
{
    uint8_t seed[KEY_SIZE];
    if (read_key(dir, name, &private_form, seed, err) < 0)
        return -1;
    /* Guarded memory: kept out of swap and core dumps, and wiped when freed. */
    *key = sodium_malloc(sizeof **key);
    if (*key)
        crypto_sign_seed_keypair((*key)->public.bytes, (*key)->secret, seed);
    sodium_memzero(seed, sizeof seed);
    return *key ? 0 : error_memory(err);
}

void key_free(struct signing_key *key)
{
    sodium_free(key);
}

const struct public_key *key_public(const struct signing_key *key)
{
    return &key->public;
}

/* One call over the whole message: libsodium's multi-part API is Ed25519ph, another scheme. */
struct signature key_sign(const struct signing_key *key, const struct buffer *message)
{
    struct signature signature;
    crypto_sign_detached(signature.bytes, NULL, (const uint8_t *)message->data, message->size,
                         key->secret);
    return signature;
}

int public_key_load(const char *path, struct public_key *key, struct error *err)
{
    if (sodium_init() < 0)
        return error_memory(err);
    if (read_key(AT_FDCWD, path, &public_form, key->bytes, err) < 0)
        return error_set(err, err->kind, "%s; 'outseal key show' prints the key", err->message);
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

    struct key_id id = {"SHA256:"};
    size_t used = strlen(id.text);
    sodium_bin2base64(id.text + used, sizeof id.text - used, digest.bytes, sizeof digest.bytes,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return id;
}

bool public_key_verifies(const struct public_key *key, const struct buffer *message,
                         const struct signature *signature)
{
    return crypto_sign_verify_detached(signature->bytes, (const uint8_t *)message->data,
                                       message->size, key->bytes) == 0;
}
