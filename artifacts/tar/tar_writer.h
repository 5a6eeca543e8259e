/* Writes an artifact, which is the tar of the files that a run added or changed, and hashes it
 * meanwhile. The members are written in the order in which they are given, and in one fixed form,
 * so that the same files give the same bytes. The tar is either streamed to the caller, or stored
 * as its headers and the digests of its files (see artifact.h). */
#pragma once

#include <locale.h>

#include "artifacts/tree/tree.h"

/* Set `store` and either `to` or `records`, zero the rest, and call tar_writer_start. The struct
 * must not move after that. */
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
    uint64_t body_size; /* the size that the member's header gave */
    uint64_t body_given;
    bool in_body;
    bool failed; /* `err` is set, and libarchive's own message would hide it */
    struct error *err;
};

#define OWNED_TAR_WRITER OWNED(tar_writer_free) struct tar_writer

void tar_writer_start(struct tar_writer *writer);
void tar_writer_free(struct tar_writer *writer);

/* Adds a member's header. For a file, write the body to tar_writer_body next, and then call
 * tar_writer_end_body. */
int tar_writer_add(struct tar_writer *writer, const char *path, const struct tree_entry *entry,
                   struct error *err);
/* A body whose size differs from its header's does not fail here. tar_writer_end_body reports
 * it. */
struct sink tar_writer_body(struct tar_writer *writer);
/* Returns 1, or 0 if the body had another size, after which the tar writer can only be freed. */
int tar_writer_end_body(struct tar_writer *writer, const struct digest *body, struct error *err);

/* Ends the tar, and gives its digest and size. If `records` is set, this also stores the artifact,
 * whose file bodies must already be stored. */
int tar_writer_finish(struct tar_writer *writer, struct object *tar, struct error *err);
