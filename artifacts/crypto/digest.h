/* SHA-256: the address of everything that is stored. */
#pragma once

#include <openssl/sha.h>

#include "base/io.h"

struct digest {
    uint8_t bytes[32];
};

struct hasher {
    SHA256_CTX context;
};

void hasher_start(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *data, size_t size);
struct sink hasher_sink(struct hasher *hasher);
struct digest hasher_finish(struct hasher *hasher);

struct digest digest_of(const void *data, size_t size);
struct digest digest_of_text(const char *text);
struct digest digest_pair(const struct digest *a, const struct digest *b); /* as a key of a set */
int digest_of_file(int fd, struct digest *digest, struct error *err);
int digest_of_path(const char *path, struct digest *digest, struct error *err);
bool digest_equal(const struct digest *a, const struct digest *b);

struct digest_text {
    char text[sizeof "sha256:" + 64];
};

struct digest_text digest_hex(const struct digest *digest);
struct digest_text digest_name(const struct digest *digest); /* with "sha256:" before it */
bool digest_parse(const char *hex, struct digest *digest);

/* A zeroed set is empty. */
struct digest_set {
    struct digest_slot *slots;
    size_t capacity;
    size_t count;
    uint8_t seed[16];
};

void digest_set_free(struct digest_set *set);
bool digest_set_has(const struct digest_set *set, const struct digest *digest);
/* 1 if the digest is new, 0 if it was there already. */
int digest_set_add(struct digest_set *set, const struct digest *digest, struct error *err);
/* How many were added before this one, or -1. An array beside the set thus makes it a map. */
ssize_t digest_set_find(const struct digest_set *set, const struct digest *digest);
/* Finds or adds the digest, with `size` zeroed bytes for it in that array. Returns its number. */
ssize_t digest_set_place(struct digest_set *set, const struct digest *digest, struct buffer *array,
                         size_t size, struct error *err);
