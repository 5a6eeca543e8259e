/* Writes the members of a canonical tar as they are given, and hashes it on the way. */
#pragma once

#include <locale.h>

#include "artifacts/tree/tree.h"

/* Set `store` and one of the next two, zero the rest, and start it. It must not move after that. */
struct tar_writer {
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

#define OWNED_TAR_WRITER OWNED(tar_writer_free) struct tar_writer

void tar_writer_start(struct tar_writer *tar_writer);
void tar_writer_free(struct tar_writer *tar_writer);

/* A file is followed by its body, and the end of that. */
int tar_writer_add(struct tar_writer *tar_writer, const char *path, const struct tree_entry *entry,
                   struct error *err);
/* More or fewer bytes than its header said do not fail here, but at the end. */
struct sink tar_writer_body(struct tar_writer *tar_writer);
/* Returns 1, or 0 if the body had another size, after which the tar writer can only be freed. */
int tar_writer_end_body(struct tar_writer *tar_writer, const struct digest *body,
                        struct error *err);

/* With `records`, it also stores the tar, whose bodies must have been put before. */
int tar_writer_finish(struct tar_writer *tar_writer, struct object *tar, struct error *err);
