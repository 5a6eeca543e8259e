/* Makes digests hold over bytes that the fuzzer chose, so that what lies behind them is reached.
 *
 * An input is a series of parts, each a letter and a body, with FORGE_BREAK after it. A body names
 * an earlier part by a stand-in, which is replaced before the body is hashed in its turn. */
#pragma once

#include "artifacts/crypto/digest.h"

#define FORGE_BREAK "\xf5\xf5"

enum {
    FORGE_PARTS = 32,
    FORGE_SPARE = FORGE_PARTS, /* one more, whose digest the target may set */
    FORGE_BLOCK = 512,
};

/* Zeroed is empty. */
struct forge {
    struct forged {
        char letter;
        struct buffer body;
        struct digest digest; /* of the body, unless the target sets another */
    } parts[FORGE_PARTS + 1];
    size_t count;
};

#define OWNED_FORGE OWNED(forge_free) struct forge

void forge_free(struct forge *forge);
struct forged *forge_next(struct forge *forge, struct cursor *input); /* NULL after the last */

/* Stands for that part's digest, as bytes or in hex. `$` and its first byte stand for the size. */
struct digest forge_stand_in(size_t part);

/* For writing seeds. Zeroed is empty. */
struct forge_seed {
    struct buffer bytes;
    size_t count;
};

/* Returns the new part's stand-in. */
struct digest forge_add(struct forge_seed *seed, char letter, const void *body, size_t size);
void forge_save(struct forge_seed *seed); /* and empties it */

/* A tar's header, which is one block; and that with a body and its padding. */
void forge_header(struct buffer *tar, char type, const char *name, const char *link, size_t size);
void forge_member(struct buffer *tar, char type, const char *name, const char *link,
                  const struct buffer *body);
void forge_zeros(struct buffer *to, size_t count);
void forge_mend_checksum(char header[static FORGE_BLOCK]);
