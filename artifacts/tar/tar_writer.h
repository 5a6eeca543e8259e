/* Writes the members of a canonical tar as they are given, and hashes it on the way. */
#pragma once

#include <locale.h>

#include "artifacts/tree/tree.h"

/* Set `store` and one of the next two, zero the rest, and start it. It must not move after that. */
struct packer {
    struct store *store;
    const struct sink *to;
    struct object_writer *records; /* gets the form that is stored */

    /* libarchive "repairs" some names that are not UTF-8, such as paired surrogates, and cannot be
     * told to stop for one entry. So those entries come from a second writer, in binary mode. */
    struct archive *text_writer;
    struct archive *binary_writer;
    struct archive *archive; /* the one in use, if there has been a member */
    locale_t utf8;

    struct hasher whole;
    uint64_t size;
    struct buffer literal;
    uint64_t body_size; /* by its header */
    uint64_t body_given;
    bool in_body;
    bool failed; /* `err` is set, and libarchive's own message would hide it */
    struct error *err;
};

#define OWNED_PACKER OWNED(packer_free) struct packer

void packer_start(struct packer *packer);
void packer_free(struct packer *packer);

/* A file is followed by its body, and the end of that. */
int packer_add(struct packer *packer, const char *path, const struct tree_entry *entry,
               struct error *err);
/* More or fewer bytes than its header said do not fail here, but at the end. */
struct sink packer_body(struct packer *packer);
/* Returns 1, or 0 if the body had another size, after which the packer can only be freed. */
int packer_end_body(struct packer *packer, const struct digest *body, struct error *err);

/* With `records`, it also stores the tar, whose bodies must have been put before. */
int packer_finish(struct packer *packer, struct object *tar, struct error *err);
