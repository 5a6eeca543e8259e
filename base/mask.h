/* Keeps secret values out of text and streams. Every byte of every occurrence is hidden, however
 * they overlap and however the stream is cut into writes. `values` is a list of strings. */
#pragma once

#include "base/io.h"

#define MASK_MARK "***"

enum {
    MASK_MAX_VALUES = 128,
    MASK_MIN_BYTES = 4, /* anything shorter turns up by chance in most files */
};

/* Adds the part of `secret` to look for: all but the spaces and line ends around it, which code
 * often strips. Returns false if that is too short. */
bool mask_add(struct buffer *values, const char *secret);
bool mask_finds(const struct buffer *values, const char *text);
void mask_append(const struct buffer *values, struct buffer *to, const char *text);

/* Set the first three, and zero the rest. Bytes are held back only while they could begin a value.
 */
struct masker {
    const struct buffer *values;
    struct sink to;
    /* For a reader who does not know the values, and could learn them by what is held back. All
     * that follows the last line feed is then held, up to a value's length. No value may have one.
     */
    bool blind;
    struct buffer held;
    size_t covered; /* how many of those a mark stands for already */
    bool found;
};

#define OWNED_MASKER OWNED(masker_free) struct masker

void masker_free(struct masker *masker);
struct sink masker_sink(struct masker *masker);
int masker_finish(struct masker *masker, struct error *err);
