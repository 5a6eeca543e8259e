/* Computes, formats and parses SHA-256 digests, which are the addresses of everything that is
 * stored. It also provides a hash set of digests, which can serve as a map. */
#pragma once

#include <openssl/sha.h>

#include "base/io.h"

struct digest {
    uint8_t bytes[32];
};

/* A digest that may be absent. Zeroed, it is absent. */
struct optional_digest {
    bool present;
    struct digest digest;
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
/* Combines two digests into one, for use as the key of a set. */
struct digest digest_pair(const struct digest *a, const struct digest *b);
int digest_of_file(int fd, struct digest *digest, struct error *err);
int digest_of_path(const char *path, struct digest *digest, struct error *err);
bool digest_equal(const struct digest *a, const struct digest *b);

struct digest_text {
    char text[sizeof "sha256:" + 64];
};

struct digest_text digest_hex(const struct digest *digest);
/* Gives the hex digits with "sha256:" in front. */
struct digest_text digest_name(const struct digest *digest);
bool digest_parse(const char *hex, struct digest *digest);

enum {
    DIGEST_LEAST_DIGITS = 8,
};

/* Parses the first `size` characters, which are the start of a digest in hex, into the lowest and
 * the highest digest that begin that way. */
int digest_parse_start(const char *hex, size_t size, struct digest range[static 2],
                       struct error *err);

/* A hash set of digests. A zeroed set is empty. */
struct digest_set {
    struct digest_slot *slots;
    size_t capacity;
    size_t count;
    uint8_t seed[16];
};

void digest_set_free(struct digest_set *set);
bool digest_set_has(const struct digest_set *set, const struct digest *digest);
/* Returns 1 if the digest is new, or 0 if the set already had it. */
int digest_set_add(struct digest_set *set, const struct digest *digest, struct error *err);
/* Returns the digest's position in order of addition, or -1 if it is absent. Keeping an array with
 * the same positions turns the set into a map. */
ssize_t digest_set_find(const struct digest_set *set, const struct digest *digest);
/* Returns the digest's position. If the digest is new, it is added to the set, and `size` zeroed
 * bytes are appended to `array`. */
ssize_t digest_set_find_or_add(struct digest_set *set, const struct digest *digest,
                               struct buffer *array, size_t size, struct error *err);
