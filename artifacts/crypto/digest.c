/* The SHA256_* calls are used over EVP because they cannot fail, allocate nothing, and do not
 * load OpenSSL's configuration and providers into every short run. */
#include "artifacts/crypto/digest.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

void hasher_start(struct hasher *hasher)
{
    SHA256_Init(&hasher->context);
}

void hasher_add(struct hasher *hasher, const void *data, size_t size)
{
    SHA256_Update(&hasher->context, data, size);
}

struct digest hasher_finish(struct hasher *hasher)
{
    struct digest digest;
    SHA256_Final(digest.bytes, &hasher->context);
    return digest;
}

struct digest digest_of(const void *data, size_t size)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, data, size);
    return hasher_finish(&hasher);
}

struct digest digest_of_text(const char *text)
{
    return digest_of(text, strlen(text));
}

struct digest digest_pair(const struct digest *a, const struct digest *b)
{
    return digest_of((struct digest[]){*a, *b}, 2 * sizeof *a);
}

static int write_to_hasher(void *hasher, const void *data, size_t size, struct error *err)
{
    hasher_add(hasher, data, size);
    return 0;
}

struct sink hasher_sink(struct hasher *hasher)
{
    return (struct sink){write_to_hasher, hasher};
}

int digest_of_file(int fd, struct digest *digest, struct error *err)
{
    struct hasher hasher;
    hasher_start(&hasher);
    if (io_drain(fd, UINT64_MAX, &(struct sink){write_to_hasher, &hasher}, err) < 0)
        return -1;
    *digest = hasher_finish(&hasher);
    return 0;
}

int digest_of_path(const char *path, struct digest *digest, struct error *err)
{
    OWNED_FD file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot read %s", path);
    if (digest_of_file(file, digest, err) == 0)
        return 0;
    if (err->code == EISDIR)
        return error_set(err, ERROR_INVALID, "%s is a folder; name a file in it", path);
    return error_wrap(err, "%s", path);
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct digest_text digest_hex(const struct digest *digest)
{
    struct digest_text out;
    sodium_bin2hex(out.text, sizeof out.text, digest->bytes, sizeof digest->bytes);
    return out;
}

struct digest_text digest_name(const struct digest *digest)
{
    struct digest_text out = {"sha256:"};
    size_t used = strlen(out.text);
    sodium_bin2hex(out.text + used, sizeof out.text - used, digest->bytes, sizeof digest->bytes);
    return out;
}

int digest_parse_start(const char *hex, size_t size, struct digest range[static 2],
                       struct error *err)
{
    char whole[2 * sizeof *range + 1] = "";
    bool is_valid = size >= DIGEST_LEAST_DIGITS && size < sizeof whole;
    for (size_t i = 0; is_valid && i < 2; i++) {
        memset(whole, i == 0 ? '0' : 'f', sizeof whole - 1);
        memcpy(whole, hex, size);
        is_valid = digest_parse(whole, &range[i]);
    }
    return is_valid ? 0
                    : error_set(err, ERROR_INVALID,
                                "'%.*s' is not a digest; give from %d to 64 hex digits", (int)size,
                                hex, DIGEST_LEAST_DIGITS);
}

bool digest_parse(const char *hex, struct digest *digest)
{
    return strlen(hex) == 64 &&
           sodium_hex2bin(digest->bytes, sizeof digest->bytes, hex, 64, NULL, NULL, NULL) == 0;
}

struct digest_slot {
    struct digest digest;
    uint32_t number; /* from 1, in order of addition; 0 in a free slot */
};

void digest_set_free(struct digest_set *set)
{
    free(set->slots);
    *set = (struct digest_set){0};
}

/* Hostile code can vary files until their digests share a few bits, so slots are picked by a keyed
 * hash. */
static struct digest_slot *find_slot(const struct digest_set *set, const struct digest *digest)
{
    uint64_t at;
    crypto_shorthash((uint8_t *)&at, digest->bytes, sizeof digest->bytes, set->seed);
    for (;; at++) {
        struct digest_slot *slot = &set->slots[at & (set->capacity - 1)];
        if (!slot->number || digest_equal(&slot->digest, digest))
            return slot;
    }
}

ssize_t digest_set_find(const struct digest_set *set, const struct digest *digest)
{
    return set->count > 0 ? (ssize_t)find_slot(set, digest)->number - 1 : -1;
}

bool digest_set_has(const struct digest_set *set, const struct digest *digest)
{
    return digest_set_find(set, digest) >= 0;
}

static int grow(struct digest_set *set, struct error *err)
{
    struct digest_set larger = {.capacity = set->capacity ? 2 * set->capacity : 64,
                                .count = set->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return error_memory(err);
    randombytes_buf(larger.seed, sizeof larger.seed);
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].number)
            *find_slot(&larger, &set->slots[i].digest) = set->slots[i];
    free(set->slots);
    *set = larger;
    return 0;
}

int digest_set_add(struct digest_set *set, const struct digest *digest, struct error *err)
{
    if (4 * set->count >= 3 * set->capacity && grow(set, err) < 0)
        return -1;
    struct digest_slot *slot = find_slot(set, digest);
    if (slot->number)
        return 0;
    *slot = (struct digest_slot){.digest = *digest, .number = (uint32_t)++set->count};
    return 1;
}

ssize_t digest_set_find_or_add(struct digest_set *set, const struct digest *digest,
                               struct buffer *array, size_t size, struct error *err)
{
    int fresh = digest_set_add(set, digest, err);
    void *item = fresh > 0 ? buffer_extend(array, size) : NULL;
    if (item)
        memset(item, 0, size);
    return fresh < 0 || buffer_check(array, err) < 0 ? -1 : digest_set_find(set, digest);
}
