#include "net/egress/placeholder.h"

#include <errno.h>
#include <openssl/sha.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    CHECKED_BYTES = PLACEHOLDER_BYTES - PLACEHOLDER_CHECK_DIGITS,
};

static void write_hex(char *to, const uint8_t *bytes, size_t digits)
{
    for (size_t i = 0; i < digits / 2; i++)
        snprintf(to + 2 * i, 3, "%02x", bytes[i]);
}

static void write_checksum(struct placeholder *placeholder, const char *name)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, placeholder->text, CHECKED_BYTES);
    SHA256_Update(&hash, name, strlen(name));
    SHA256_Final(digest, &hash);
    write_hex(placeholder->text + CHECKED_BYTES, digest, PLACEHOLDER_CHECK_DIGITS);
}

int placeholder_make(const char *name, struct placeholder *placeholder, struct error *err)
{
    uint8_t random[PLACEHOLDER_RANDOM_DIGITS / 2];
    if (getentropy(random, sizeof random) < 0)
        return error_errno(err, errno, "cannot get random bytes");
    *placeholder = (struct placeholder){PLACEHOLDER_PREFIX};
    write_hex(placeholder->text + strlen(PLACEHOLDER_PREFIX), random, PLACEHOLDER_RANDOM_DIGITS);
    write_checksum(placeholder, name);
    return 0;
}

bool placeholder_begins(const char *text, const char *name)
{
    struct placeholder expected;
    if (strnlen(text, PLACEHOLDER_BYTES) < PLACEHOLDER_BYTES ||
        strncmp(text, PLACEHOLDER_PREFIX, strlen(PLACEHOLDER_PREFIX)) != 0)
        return false;
    memcpy(expected.text, text, CHECKED_BYTES);
    write_checksum(&expected, name);
    return memcmp(expected.text, text, PLACEHOLDER_BYTES) == 0;
}
