/* Reads the members of an untrusted tar one after another, through libarchive. Names are given as
 * the exact bytes in the tar, and the memory that a header can take is bounded. */
#pragma once

#include <archive_entry.h>

#include "artifacts/tar/blob.h"

enum {
    TAR_BLOCK = 512,
};

/* Set `next`, `context` and optionally `skip`, which supply the tar's bytes, and zero the rest. */
struct tar_reader {
    int (*next)(void *context, struct piece *piece, struct error *err); /* 1, or 0 at the end */
    uint64_t (*skip)(void *context, uint64_t size);                     /* optional */
    void *context;

    struct archive *tar;
    uint64_t given;         /* bytes that have come, or been skipped */
    uint64_t header_from;   /* where the header that is being read began, or UINT64_MAX */
    struct piece piece;     /* the bytes that came last */
    char before[TAR_BLOCK]; /* the bytes that came just before `piece` */
    bool padded;
    bool failed; /* a callback has failed, for the reason in `cause` */
    struct error cause;
};

#define OWNED_TAR_READER OWNED(tar_reader_close) struct tar_reader

int tar_reader_open(struct tar_reader *reader, struct error *err);
void tar_reader_close(struct tar_reader *reader);

/* Returns 1 with the next member's header, or 0 at the end. The mode is the one in the header
 * itself, whatever ACLs the member has. */
int tar_reader_next(struct tar_reader *reader, struct archive_entry **header, struct error *err);
/* Gives the offset of the member's body. Call it straight after tar_reader_next. */
uint64_t tar_reader_offset(const struct tar_reader *reader);
/* Writes the member's whole body to `to`, with zeros for any holes. */
int tar_reader_read_body(struct tar_reader *reader, struct archive_entry *header,
                         const struct sink *to, struct error *err);
/* Whether the tar had its end-of-archive block. Call this after the last member. */
bool tar_reader_ended_well(const struct tar_reader *reader);
