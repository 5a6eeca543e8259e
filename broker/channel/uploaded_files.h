/* Files that a caller has sent, since it can name none of the host's. */
#pragma once

#include "artifacts/tar/blob.h"
#include "artifacts/tree/tree.h"

struct sent_file {
    struct buffer path;
    struct buffer bytes;
    const struct blob *spooled; /* optional: stands in for `bytes` */
    bool executable;
    bool keeps_executable; /* it is executable if the file that it replaces was */
    bool is_code;          /* it is the request's `code`, and not an input that the code reads */
};

/* Zeroed is nothing. */
struct sent {
    struct buffer files;    /* of struct sent_file */
    const struct blob *tar; /* optional, and may be compressed */
    uint64_t most;          /* that the tar may unpack to */
};

#define OWNED_SENT OWNED(sent_free) struct sent

void sent_free(struct sent *sent);
bool sent_is_empty(const struct sent *sent);
/* Adds an empty file for the caller to fill, which is good until the next. NULL on failure. */
struct sent_file *sent_add(struct sent *sent, const char *path, struct error *err);

int sent_store_file(struct store *store, const struct sent_file *file, struct tree_entry *entry,
                    struct error *err);
/* Stores all of it as one tree. */
int sent_store(struct store *store, const struct sent *sent, struct digest *tree,
               struct error *err);
/* Settles `keeps_executable` in the `tree` that sent_store made, against the `state` that the files
 * will be put into. Call it during the channel's turn, so that no other step can come between. */
int sent_keep_executables(struct store *store, const struct sent *sent, const struct digest *state,
                          struct digest *tree, struct error *err);
