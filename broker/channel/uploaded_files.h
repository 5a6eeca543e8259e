/* Files that a caller has sent, since it can name none of the host's. */
#pragma once

#include "artifacts/tar/blob.h"
#include "artifacts/tree/tree.h"

struct uploaded_file {
    struct buffer path;
    struct buffer bytes;
    const struct blob *spooled; /* optional: stands in for `bytes` */
    bool executable;
    bool keeps_executable; /* it is executable if the file that it replaces was */
    bool is_code;          /* it is the request's `code`, and not an input that the code reads */
};

/* Zeroed is nothing. */
struct uploaded {
    struct buffer files;    /* of struct uploaded_file */
    const struct blob *tar; /* optional, and may be compressed */
    uint64_t most;          /* that the tar may unpack to */
};

#define OWNED_UPLOADED OWNED(uploaded_free) struct uploaded

void uploaded_free(struct uploaded *sent);
bool uploaded_is_empty(const struct uploaded *sent);
/* Adds an empty file for the caller to fill, which is good until the next. NULL on failure. */
struct uploaded_file *uploaded_add(struct uploaded *sent, const char *path, struct error *err);

int uploaded_store_file(struct store *store, const struct uploaded_file *file,
                        struct tree_entry *entry, struct error *err);
/* Stores all of it as one tree. */
int uploaded_store(struct store *store, const struct uploaded *sent, struct digest *tree,
                   struct error *err);
/* Settles `keeps_executable` in the `tree` that uploaded_store made, against the `state` that the
 * files will be put into. Call it during the channel's turn, so that no other step can come
 * between. */
int uploaded_keep_executables(struct store *store, const struct uploaded *sent,
                              const struct digest *state, struct digest *tree, struct error *err);
