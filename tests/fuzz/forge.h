/* Builds inputs with valid digests and tar headers from bytes that the fuzzer chose, so that the
 * fuzzer reaches the code behind the digest and checksum checks. It also writes seeds for such
 * inputs.
 *
 * An input is a series of parts, each a letter and a body, followed by FORGE_BREAK. A body refers
 * to an earlier part by a stand-in, which is replaced with that part's digest before the body is
 * hashed. */
#pragma once

#include "artifacts/crypto/digest.h"

#define FORGE_BREAK "\xf5\xf5"

enum {
    FORGE_PARTS = 32,
    FORGE_SPARE = FORGE_PARTS, /* an extra part, whose digest the target may set */
    FORGE_BLOCK = 512,
};

/* A zeroed forge is empty. */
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

/* Returns the stand-in for a part's digest, which a body may hold as bytes or in hex. `$` followed
 * by the stand-in's first byte stands for the part's size. */
struct digest forge_stand_in(size_t part);

/* Collects the parts of a seed. A zeroed seed is empty. */
struct forge_seed {
    struct buffer bytes;
    size_t count;
};

/* Returns the new part's stand-in. */
struct digest forge_add(struct forge_seed *seed, char letter, const void *body, size_t size);
/* Saves the seed, and empties it. */
void forge_save(struct forge_seed *seed);

/* forge_header appends a tar header of one block. forge_member also appends a body and its
 * padding. */
void forge_header(struct buffer *tar, char type, const char *name, const char *link, size_t size);
void forge_member(struct buffer *tar, char type, const char *name, const char *link,
                  const struct buffer *body);
void forge_zeros(struct buffer *to, size_t count);
void forge_mend_checksum(char header[static FORGE_BLOCK]);
