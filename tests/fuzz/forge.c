#include "tests/fuzz/forge.h"

#include <stdio.h>

#include "tests/fuzz/fuzz.h"

enum {
    FIRST_STAND_IN = 0x80,
    CHECKSUM_AT = 148,
    CHECKSUM_BYTES = 8,
};

void forge_free(struct forge *forge)
{
    for (size_t i = 0; i < forge->count; i++)
        buffer_free(&forge->parts[i].body);
}

struct digest forge_stand_in(size_t part)
{
    struct digest digest;
    memset(&digest, FIRST_STAND_IN + (int)part, sizeof digest);
    return digest;
}

static const struct forged *part_named(const struct forge *forge, unsigned long byte)
{
    return byte - FIRST_STAND_IN <= FORGE_SPARE ? &forge->parts[byte - FIRST_STAND_IN] : NULL;
}

static bool repeats(const char *at, const char *end, size_t period)
{
    size_t size = period * sizeof(struct digest);
    for (size_t i = period; i < size; i++)
        if (i >= (size_t)(end - at) || at[i] != at[i - period])
            return false;
    return true;
}

/* Returns the number of input bytes that were replaced. */
static size_t replace(const struct forge *forge, const char *at, const char *end, struct buffer *to)
{
    const struct forged *part = part_named(forge, (uint8_t)*at);
    if (part && repeats(at, end, 1)) {
        buffer_append(to, &part->digest, sizeof part->digest);
        return sizeof part->digest;
    }
    if (*at >= '8' && repeats(at, end, 2) &&
        (part = part_named(forge, strtoul((char[]){at[0], at[1], '\0'}, NULL, 16)))) {
        buffer_printf(to, "%s", digest_hex(&part->digest).text);
        return 2 * sizeof part->digest;
    }
    if (*at == '$' && end - at > 1 && (part = part_named(forge, (uint8_t)at[1]))) {
        buffer_printf(to, "%zu", part->body.size);
        return 2;
    }
    return 0;
}

struct forged *forge_next(struct forge *forge, struct cursor *input)
{
    if (input->left == 0 || forge->count == FORGE_PARTS)
        return NULL;
    char letter = (char)cursor_number(input, 1);
    const char *found = memmem(input->at, input->left, FORGE_BREAK, strlen(FORGE_BREAK));
    const char *end = found ?: input->at + input->left;
    struct buffer body = {0};
    buffer_append(&body, "", 0);
    for (const char *plain = input->at, *at = plain; plain < end;) {
        OWNED_BUFFER meant = {0};
        size_t taken = 0;
        while (at < end && !(taken = replace(forge, at, end, &meant)))
            at++;
        buffer_append(&body, plain, (size_t)(at - plain));
        buffer_append(&body, meant.data, meant.size);
        plain = at += taken;
    }
    size_t size = (size_t)(end - input->at) + (found ? strlen(FORGE_BREAK) : 0);
    *input = (struct cursor){.at = input->at + size, .left = input->left - size};
    forge->parts[forge->count] =
        (struct forged){.letter = letter, .body = body, .digest = digest_of(body.data, body.size)};
    return &forge->parts[forge->count++];
}

struct digest forge_add(struct forge_seed *seed, char letter, const void *body, size_t size)
{
    CHECK(seed->count < FORGE_PARTS);
    buffer_append(&seed->bytes, &letter, 1);
    buffer_append(&seed->bytes, body, size);
    buffer_printf(&seed->bytes, FORGE_BREAK);
    return forge_stand_in(seed->count++);
}

void forge_save(struct forge_seed *seed)
{
    fuzz_seed(seed->bytes.data, seed->bytes.size);
    buffer_free(&seed->bytes);
    seed->count = 0;
}

void forge_zeros(struct buffer *to, size_t count)
{
    void *room = buffer_extend(to, count);
    CHECK(room);
    memset(room, 0, count);
}

void forge_mend_checksum(char header[static FORGE_BLOCK])
{
    unsigned sum = 0;
    memset(header + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
    for (size_t i = 0; i < FORGE_BLOCK; i++)
        sum += (uint8_t)header[i];
    snprintf(header + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum);
}

void forge_header(struct buffer *tar, char type, const char *name, const char *link, size_t size)
{
    char header[FORGE_BLOCK] = {[156] = type, [257] = 'u', 's', 't', 'a', 'r', '\0', '0', '0'};
    snprintf(header, 100, "%s", name);
    snprintf(header + 100, 8, "0000755");
    snprintf(header + 124, 12, "%011zo", size);
    snprintf(header + 157, 100, "%s", link);
    forge_mend_checksum(header);
    buffer_append(tar, header, sizeof header);
}

void forge_member(struct buffer *tar, char type, const char *name, const char *link,
                  const struct buffer *body)
{
    forge_header(tar, type, name, link, body->size);
    buffer_append(tar, body->data, body->size);
    forge_zeros(tar, -body->size % FORGE_BLOCK);
}
