/* Finds secret values in text and in streams, and replaces them with "***". Every byte of every
 * occurrence is hidden, even if occurrences overlap or are split between writes. `values` is always
 * a buffer that holds the secrets as a list of strings. */
#pragma once

#include "base/io.h"

#define MASK_MARK "***"

enum {
    MASK_MAX_VALUES = 128,
    MASK_MIN_BYTES = 4, /* A shorter value would occur by chance in most files. */
};

/* Adds a secret to the list, without the white space around it, which code often strips. Returns
 * false if what remains is too short. */
bool mask_add(struct buffer *values, const char *secret);
bool mask_finds(const struct buffer *values, const char *text);
void mask_append(const struct buffer *values, struct buffer *to, const char *text);

/* Masks a stream. Set the first three fields, and zero the rest. Bytes are held back only while
 * they could be the start of a secret. */
struct masker {
    const struct buffer *values;
    struct sink to;
    /* Set this if the reader does not know the secrets, and could learn them from which bytes are
     * held back. Everything after the last separator is then held, up to the length of a secret.
     * A separator is a line feed, or for a usual key any character such as a space, a quote or a
     * brace. In this mode no secret may contain a line feed. */
    bool blind;
    struct buffer held;
    struct buffer masked; /* Each write reuses this memory, which saves page faults. */
    size_t covered;       /* A mark has already been written for this many bytes of `held`. */
    bool found;
};

#define OWNED_MASKER OWNED(masker_free) struct masker

void masker_free(struct masker *masker);
struct sink masker_sink(struct masker *masker);
int masker_finish(struct masker *masker, struct error *err);
