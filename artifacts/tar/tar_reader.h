/* The members of a hostile tar, one after another, through libarchive. Names come as the bytes that
 * are in it, and a header can take only so much memory. */
#pragma once

#include <archive_entry.h>

#include "artifacts/tar/blob.h"

/* Set the first three, and zero the rest. */
struct tar_reader {
    int (*next)(void *context, struct piece *piece, struct error *err); /* 1, or 0 at the end */
    uint64_t (*skip)(void *context, uint64_t size);                     /* optional */
    void *context;

    struct archive *tar;
    uint64_t given;       /* bytes that have come, or been skipped */
    uint64_t header_from; /* where the header that is being read began, or UINT64_MAX */
    bool padded;
    bool failed; /* in a callback, for the reason in `cause` */
    struct error cause;
};

#define OWNED_TAR_READER OWNED(tar_reader_close) struct tar_reader

int tar_reader_open(struct tar_reader *members, struct error *err);
void tar_reader_close(struct tar_reader *members);

/* Returns 1, or 0 at the end. */
int tar_reader_next(struct tar_reader *members, struct archive_entry **header, struct error *err);
uint64_t tar_reader_offset(const struct tar_reader *members); /* of the body, straight after that */
/* The whole body, with any holes. */
int tar_reader_pour(struct tar_reader *members, struct archive_entry *header, const struct sink *to,
                    struct error *err);
/* After the last: whether the block that ends a tar was there. */
bool tar_reader_ended_well(const struct tar_reader *members);
