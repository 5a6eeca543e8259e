/* Generates, saves and loads Ed25519 keys, and makes and checks signatures with them. Keys are kept
 * as the PEM files that OpenSSL and cosign read. The module also defines keyrings, which are lists
 * of trusted public keys, and the errors for a signature whose key is not trusted. */
#pragma once

#include "base/buffer.h"

struct public_key {
    uint8_t bytes[32];
};

struct signature {
    uint8_t bytes[64];
};

#define KEY_ID_PREFIX "SHA256:"

/* A key's id is its OpenSSH fingerprint. */
struct key_id {
    char text[sizeof KEY_ID_PREFIX + 43];
};

struct signing_key;

int key_generate(struct signing_key **key, struct error *err);
/* The file has been synced when this returns. */
int key_save(const struct signing_key *key, int dir, const char *name, struct error *err);
int key_load(int dir, const char *name, struct signing_key **key, struct error *err);
void key_free(struct signing_key *key);
const struct public_key *key_public(const struct signing_key *key);
struct signature key_sign(const struct signing_key *key, const struct buffer *message);

/* Appends a `struct public_key` for each key in the file. A file with no key is an error. */
int public_keys_load(int dir, const char *path, struct buffer *keys, struct error *err);
void public_key_pem(const struct public_key *key, struct buffer *to);
struct key_id public_key_id(const struct public_key *key);
bool public_key_is(const struct public_key *key, const struct key_id *id);
bool public_key_equal(const struct public_key *a, const struct public_key *b);
bool public_key_verifies(const struct public_key *key, const struct buffer *message,
                         const struct signature *signature);

/* A keyring lists the keys whose signatures are trusted. These keys never come from the data that
 * is being checked. */
struct keyring {
    const struct public_key *keys;
    size_t count;
};

/* Gives a keyring that points into a buffer of `struct public_key`. */
struct keyring keyring_of(const struct buffer *keys);
/* Appends the key, unless the buffer already has it. */
void keyring_add(struct buffer *keys, const struct public_key *key);
bool keyring_has(const struct keyring *ring, const struct public_key *key);
const struct public_key *keyring_find(const struct keyring *ring, const struct key_id *id);

/* A signature may be good and still not count. The error's code then says why: ENOKEY if the key is
 * not trusted, EKEYREJECTED if it is distrusted, and EKEYEXPIRED if it had retired. */
int keyring_refuse(const struct key_id *signer, struct error *err);
int keyring_refuse_distrusted(const struct key_id *signer, struct error *err);
/* Whether the error's code is EKEYREJECTED or EKEYEXPIRED. Unlike ENOKEY, these codes cannot result
 * from an edit to the signer's name. */
bool keyring_is_revoked_error(const struct error *err);
/* Adds the cure to an error with the code ENOKEY, and clears the code so that no second cure is
 * added. */
void keyring_advise(struct error *err, const char *cure);
