/* Ed25519 keys, kept as the PEM files that OpenSSL and cosign read. */
#pragma once

#include "base/buffer.h"

struct public_key {
    uint8_t bytes[32];
};

struct signature {
    uint8_t bytes[64];
};

#define KEY_ID_PREFIX "SHA256:"

/* The key's OpenSSH fingerprint. */
struct key_id {
    char text[sizeof KEY_ID_PREFIX + 43];
};

struct signing_key;

int key_generate(struct signing_key **key, struct error *err);
/* Durable on return. */
int key_save(const struct signing_key *key, int dir, const char *name, struct error *err);
int key_load(int dir, const char *name, struct signing_key **key, struct error *err);
void key_free(struct signing_key *key);
const struct public_key *key_public(const struct signing_key *key);
struct signature key_sign(const struct signing_key *key, const struct buffer *message);

/* Appends a `struct public_key` for each that the file holds, which is one or more. */
int public_keys_load(int dir, const char *path, struct buffer *keys, struct error *err);
void public_key_pem(const struct public_key *key, struct buffer *to);
struct key_id public_key_id(const struct public_key *key);
bool public_key_is(const struct public_key *key, const struct key_id *id);
bool public_key_equal(const struct public_key *a, const struct public_key *b);
bool public_key_verifies(const struct public_key *key, const struct buffer *message,
                         const struct signature *signature);

/* The keys whose signatures count. They never come from the data that is being checked. */
struct keyring {
    const struct public_key *keys;
    size_t count;
};

/* A view of an array of keys. */
struct keyring keyring_of(const struct buffer *keys);
void keyring_add(struct buffer *keys, const struct public_key *key); /* unless it is there */
bool keyring_has(const struct keyring *ring, const struct public_key *key);
const struct public_key *keyring_find(const struct keyring *ring, const struct key_id *id);

/* A signature may be good and still not count. The error's code then says why: ENOKEY if the key is
 * not trusted, EKEYREJECTED if it is distrusted, and EKEYEXPIRED if it had retired. */
int keyring_refuse(const struct key_id *signer, struct error *err);
int keyring_refuse_distrusted(const struct key_id *signer, struct error *err);
/* For the last two. Only the first can come of an edit to the name of the signer. */
bool keyring_disowned(const struct error *err);
/* If the key was not trusted, adds the cure, unless it has been given one. */
void keyring_advise(struct error *err, const char *cure);
