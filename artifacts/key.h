/* Ed25519 keys, kept as the PEM files that OpenSSL and cosign read. */
#pragma once

#include "base/buffer.h"

struct public_key {
    uint8_t bytes[32];
};

struct signature {
    uint8_t bytes[64];
};

/* The key's OpenSSH fingerprint. */
struct key_id {
    char text[sizeof "SHA256:" + 43];
};

struct signing_key;

int key_create(int dir, const char *name, struct error *err); /* durable on return */
int key_load(int dir, const char *name, struct signing_key **key, struct error *err);
void key_free(struct signing_key *key);
const struct public_key *key_public(const struct signing_key *key);
struct signature key_sign(const struct signing_key *key, const struct buffer *message);

int public_key_load(const char *path, struct public_key *key, struct error *err);
void public_key_pem(const struct public_key *key, struct buffer *to);
struct key_id public_key_id(const struct public_key *key);
bool public_key_verifies(const struct public_key *key, const struct buffer *message,
                         const struct signature *signature);

/* The keys whose signatures count. They never come from the data that is being checked. */
struct keyring {
    const struct public_key *keys;
    size_t count;
};
