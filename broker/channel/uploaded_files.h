/* Collects the files that a caller has uploaded to a server, singly or as a tar, and stores them as
 * one tree of files. Such a caller must send the bytes, because it may not name the files of the
 * server's host. */
#pragma once

#include "artifacts/tar/blob.h"
#include "artifacts/tree/tree.h"

struct uploaded_file {
    struct buffer path;
    struct buffer bytes;
    const struct blob *spooled; /* If this is set, it is used in place of `bytes`. */
    bool executable;
    bool keeps_mode; /* The file gets the mode of the file that it replaces. */
    unsigned mode;   /* If this is set, it is used in place of `executable`. */
    bool is_code;    /* The file is the request's `code`, and not an input that the code reads. */
    bool is_runner;  /* The file is Outseal's own cell runner, which the caller did not send. */
};

/* A zeroed upload is empty. */
struct uploaded {
    struct buffer files;    /* This is an array of struct uploaded_file. */
    const struct blob *tar; /* The tar is optional, and may be compressed. */
    uint64_t most;          /* The tar may unpack to at most this many bytes. */
};

#define OWNED_UPLOADED OWNED(uploaded_free) struct uploaded

void uploaded_free(struct uploaded *uploaded);
bool uploaded_is_empty(const struct uploaded *uploaded);
/* Adds an empty file for the caller to fill. The pointer is valid until the next file is added.
 * Returns NULL on failure. */
struct uploaded_file *uploaded_add(struct uploaded *uploaded, const char *path, struct error *err);

int uploaded_store_file(struct store *store, const struct uploaded_file *file,
                        struct tree_entry *entry, struct error *err);
/* Stores the tar and the files together as one tree. */
int uploaded_store(struct store *store, const struct uploaded *uploaded, struct digest *tree,
                   struct error *err);
/* Applies `keeps_mode` to the `tree` that uploaded_store made, by looking at the `state` that
 * the files will be put into. Call this while the channel is locked, so that the state cannot
 * change. */
int uploaded_keep_modes(struct store *store, const struct uploaded *uploaded,
                        const struct digest *state, struct digest *tree, struct error *err);
