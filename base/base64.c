#include "base/base64.h"

#include <sodium.h>
#include <string.h>

void base64_append(struct buffer *to, const void *data, size_t size)
{
    size_t room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    char *text = buffer_extend(to, room - 1);
    if (text)
        sodium_bin2base64(text, room, data, size, sodium_base64_VARIANT_ORIGINAL);
}

/* libsodium 1.0.18 reads every byte above 0x7f as a slash. */
static bool decode_base64(const char *text, void *to, size_t room, size_t *size)
{
    for (const char *at = text; *at; at++)
        if ((uint8_t)*at > 0x7f)
            return false;
    return sodium_base642bin(to, room, text, strlen(text), NULL, size, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0;
}

bool base64_decode(const char *text, struct buffer *to)
{
    size_t before = to->size;
    size_t room = strlen(text);
    size_t size = 0;
    uint8_t *bytes = buffer_extend(to, room);
    bool valid = bytes && decode_base64(text, bytes, room, &size);
    buffer_truncate(to, before + size);
    return valid;
}

bool base64_decode_exactly(const char *base64, void *to, size_t size)
{
    size_t decoded = 0;
    return decode_base64(base64, to, size, &decoded) && decoded == size;
}
